#include <nanobind/stl/string.h>

#include "kiln/error.h"
#include "python/src/bindings.h"

namespace kiln::python {
namespace {

nb::object python_error(const char* name, const Error& error) {
  // A compiler may cut its quote of a line in the middle of a character.
  const std::string_view what = error.what();
  const nb::object message = nb::steal(PyUnicode_DecodeUTF8(what.data(), std::ssize(what), "replace"));
  return nb::module_::import_("kiln._errors").attr(name)(message);
}

nb::object translated(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const IndexError& error) {
    nb::object result = python_error("IndexError", error);
    result.attr("op") = error.op();
    result.attr("argument") = error.argument();
    result.attr("index") = error.index();
    result.attr("dim") = error.dim();
    result.attr("size") = error.size();
    result.attr("position") = error.position();
    return result;
  } catch (const ShapeError& error) {
    return python_error("ShapeError", error);
  } catch (const TypeError& error) {
    return python_error("TypeError", error);
  } catch (const ValueError& error) {
    return python_error("ValueError", error);
  } catch (const CompileError& error) {
    return python_error("CompileError", error);
  } catch (const DeviceError& error) {
    return python_error("DeviceError", error);
  } catch (const CacheMiss& error) {
    return python_error("CacheMiss", error);
  } catch (const Error& error) {
    return python_error("Error", error);
  }
}

}  // namespace
}  // namespace kiln::python

NB_MODULE(_kiln, module) {
  using namespace kiln::python;
  // Shared contexts and arrays that other libraries hold outlive the interpreter on purpose.
  nb::set_leak_warnings(false);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    const nb::object error = translated(thrown);
    PyErr_SetObject(error.type().ptr(), error.ptr());
  });
  module.attr("__version__") = KILN_VERSION;
  bind_tensors(module);
  bind_graphs(module);
  bind_contexts(module);
  bind_ops(module);
  bind_kernels(module);
  bind_raw_kernels(module);
  bind_settings(module);
  bind_inspection(module);
  bind_process_end(module);
}
