/* The kernels as XLA FFI handlers. xla.py has checked the shapes and dtypes of the buffers.
   In C++, XLA_FFI_DEFINE_HANDLER_SYMBOL from xla/ffi/api/ffi.h writes most of this. */

#include "kernels.c"
#include "xla/ffi/api/c_api.h"

/* Before any real call, XLA makes one to ask which version of the interface a handler uses. */
static int answered_version(XLA_FFI_CallFrame *frame) {
  XLA_FFI_Extension_Base *extension = frame->extension_start;
  if (!extension || extension->type != XLA_FFI_Extension_Metadata) return 0;
  XLA_FFI_Metadata *metadata = ((XLA_FFI_Metadata_Extension *)extension)->metadata;
  *metadata = (XLA_FFI_Metadata){
      .struct_size = metadata->struct_size,
      .api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, NULL, XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR},
  };
  return 1;
}

#define IN(i) ((XLA_FFI_Buffer *)frame->args.args[i])->data
#define OUT(i) ((XLA_FFI_Buffer *)frame->rets.rets[i])->data

#define HANDLER(name, ...)                                                       \
  XLA_FFI_Error *name##_xla(XLA_FFI_CallFrame *frame) {                          \
    if (answered_version(frame)) return NULL;                                    \
    XLA_FFI_Buffer *a = frame->args.args[0];                                     \
    if (a->dtype == XLA_FFI_DataType_F32) name##_float(a->dims[0], __VA_ARGS__); \
    else name##_double(a->dims[0], __VA_ARGS__);                                 \
    return NULL;                                                                 \
  }

HANDLER(recurrence, IN(0), IN(1), IN(2), OUT(0))
HANDLER(adjoint, IN(0), IN(1), IN(2), OUT(0), OUT(1), OUT(2))
