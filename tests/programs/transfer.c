// Moves a megabyte in one call, on its only thread, while a child holds the other end and takes its time.
// Prints the call's result, and whether every byte arrived in order. usage: transfer CALL
#define _GNU_SOURCE
#include "cuda.h"
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 1 << 20, FIRST = 1000 };
static char sent[SIZE], received[SIZE];

int main(int count, char **arguments) {
#define IS(name) (!strcmp(arguments[1], name))
  int ends[2], status, receives = IS("recv") || IS("recvmsg"), file = memfd_create("data", 0);
  for (int at = 0; at < SIZE; at++) sent[at] = at % 251;
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends), pwrite(file, sent, SIZE, 0);
  if (!fork()) {
    close(ends[0]);
    if (receives) write(ends[1], sent, FIRST);
    getchar();
    if (receives) _exit(write(ends[1], sent + FIRST, SIZE - FIRST) < 0);
    _exit(recv(ends[1], received, SIZE, MSG_WAITALL) != SIZE || memcmp(sent, received, SIZE));
  }
  char *data = receives ? received : sent;
  struct iovec pieces[] = {{data, 10}, {data + 10, SIZE / 2}, {data + 10 + SIZE / 2, SIZE / 2 - 10}};
  struct msghdr message = {.msg_iov = pieces, .msg_iovlen = 3};
  cuInit(0), puts("ready"), fflush(stdout);
  ssize_t moved = IS("write")      ? write(ends[0], data, SIZE)
                  : IS("send")     ? send(ends[0], data, SIZE, 0)
                  : IS("writev")   ? writev(ends[0], pieces, 3)
                  : IS("sendmsg")  ? sendmsg(ends[0], &message, 0)
                  : IS("sendfile") ? sendfile(ends[0], file, NULL, SIZE)
                  : IS("recv")     ? recv(ends[0], data, SIZE, MSG_WAITALL)
                                   : recvmsg(ends[0], &message, MSG_WAITALL);
  close(ends[0]), wait(&status);
  printf("%zd %s\n", moved, status || memcmp(sent, data, SIZE) ? "garbled" : "in order");
}
