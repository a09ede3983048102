//! The few functions of Python's stable C API that it takes to run the helper. Each needs the GIL.

use crate::platform::process;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

pub type Object = *mut c_void;
/// A function that Python can call. It gets its arguments as a tuple.
pub type Native = extern "C" fn(Object, Object) -> Object;

const METH_VARARGS: c_int = 1;
const FILE_INPUT: c_int = 257;

/// A `PyMethodDef`.
#[repr(C)]
struct Method {
    name: *const c_char,
    function: Native,
    flags: c_int,
    documentation: *const c_char,
}

/// Declares `Api`, with a field for each function that is found by its symbol.
macro_rules! api {
    ($($field:ident = $symbol:literal: $type:ty,)*) => {
        pub struct Api { $($field: $type,)* }

        fn find() -> Option<Api> {
            // SAFETY: these functions belong to the stable ABI, which fixes their types.
            unsafe { Some(Api { $($field: transmute::<usize, $type>(process::global($symbol)?.start),)* }) }
        }
    };
}

api! {
    take_gil = c"PyGILState_Ensure": unsafe extern "C" fn() -> c_int,
    release_gil = c"PyGILState_Release": unsafe extern "C" fn(c_int),
    compile = c"Py_CompileString": unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> Object,
    evaluate = c"PyEval_EvalCode": unsafe extern "C" fn(Object, Object, Object) -> Object,
    new_dict = c"PyDict_New": unsafe extern "C" fn() -> Object,
    set_item = c"PyDict_SetItemString": unsafe extern "C" fn(Object, *const c_char, Object) -> c_int,
    new_function = c"PyCFunction_NewEx": unsafe extern "C" fn(*const Method, Object, Object) -> Object,
    parse = c"PyArg_ParseTuple": unsafe extern "C" fn(Object, *const c_char, ...) -> c_int,
    new_int = c"PyLong_FromLongLong": unsafe extern "C" fn(i64) -> Object,
    new_capsule = c"PyCapsule_New": unsafe extern "C" fn(usize, *const c_char, extern "C" fn(Object)) -> Object,
    capsule_value = c"PyCapsule_GetPointer": unsafe extern "C" fn(Object, *const c_char) -> usize,
    release = c"Py_DecRef": unsafe extern "C" fn(Object),
    clear_error = c"PyErr_Clear": unsafe extern "C" fn(),
}

static API: OnceLock<Option<Api>> = OnceLock::new();

pub fn get() -> Option<&'static Api> {
    API.get_or_init(find).as_ref()
}

/// What the helper passes to each native function: some bytes, and then up to five numbers.
pub struct Arguments<'a> {
    pub text: &'a [u8],
    pub numbers: [u64; 5],
}

impl Api {
    /// Runs a module's source, in a namespace of its own that has these functions. Returns whether it raised nothing.
    ///
    /// # Safety
    /// Python is initialised.
    pub unsafe fn run(&self, file: &CStr, source: &CStr, natives: &[(&'static CStr, Native)]) -> bool {
        // SAFETY: the GIL is held throughout, each object is checked before its use, and `Py_DecRef` takes null.
        unsafe {
            let gil = (self.take_gil)();
            let globals = (self.new_dict)();
            let code = (self.compile)(source.as_ptr(), file.as_ptr(), FILE_INPUT);
            let mut is_ready = !globals.is_null() && !code.is_null();
            for &(name, function) in natives {
                let method = Method { name: name.as_ptr(), function, flags: METH_VARARGS, documentation: null() };
                let object = (self.new_function)(Box::leak(Box::new(method)), null_mut(), null_mut());
                is_ready = is_ready && !object.is_null() && (self.set_item)(globals, name.as_ptr(), object) == 0;
                (self.release)(object);
            }
            let result = if is_ready { (self.evaluate)(code, globals, globals) } else { null_mut() };
            (self.clear_error)();
            for object in [result, code, globals] {
                (self.release)(object);
            }
            (self.release_gil)(gil);
            !result.is_null()
        }
    }

    /// None if they are of other types, and Python's error is then set.
    ///
    /// # Safety
    /// `tuple` is what Python has passed to a `Native`, and the result does not outlive that call.
    pub unsafe fn arguments<'a>(&self, tuple: Object) -> Option<Arguments<'a>> {
        let mut text: *const c_char = c"".as_ptr();
        let mut numbers = [0u64; 5];
        let [a, b, c, d, e] = numbers.each_mut().map(std::ptr::from_mut);
        // SAFETY: each letter of the format has a place of its type, and `y` gives a C string that the tuple owns.
        unsafe {
            if (self.parse)(tuple, c"|yKKKKK".as_ptr(), &raw mut text, a, b, c, d, e) == 0 {
                return None;
            }
            Some(Arguments { text: CStr::from_ptr(text).to_bytes(), numbers })
        }
    }

    /// # Safety
    /// The GIL is held.
    pub unsafe fn int(&self, value: i64) -> Object {
        // SAFETY: as the caller promises.
        unsafe { (self.new_int)(value) }
    }

    /// An object that holds a number other than 0, and has `on_death` called when nothing refers to it any more.
    ///
    /// # Safety
    /// The GIL is held.
    pub unsafe fn capsule(&self, value: u64, on_death: extern "C" fn(Object)) -> Object {
        // SAFETY: as the caller promises.
        unsafe { (self.new_capsule)(value as usize, null(), on_death) }
    }

    /// # Safety
    /// The GIL is held, and `capsule` made the object.
    pub unsafe fn value_of(&self, capsule: Object) -> u64 {
        // SAFETY: as the caller promises.
        unsafe { (self.capsule_value)(capsule, null()) as u64 }
    }
}
