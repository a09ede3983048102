is_started = False


def backends_are_initialized():
    return is_started
