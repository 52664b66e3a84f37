// Failures travel as one exception, which never leaves an exported function.

struct Failure {
  kernspec_status status;
};

[[noreturn]] __attribute__((format(printf, 2, 3))) inline void fail(kernspec_code code, const char* format, ...) {
  Failure failure{{code, ""}};
  va_list values;
  va_start(values, format);
  std::vsnprintf(failure.status.message, sizeof failure.status.message, format, values);
  va_end(values);
  throw failure;
}

template <class Body>
kernspec_status guarded(const char* function, Body body) noexcept {
  kernspec_status status{KERNSPEC_OK, ""};
  try {
    body();
  } catch (const Failure& failure) {
    status.code = failure.status.code;
    std::snprintf(status.message, sizeof status.message, "%.100s: %.400s", function, failure.status.message);
  } catch (const std::exception& error) {
    status.code = KERNSPEC_HOST_ERROR;
    std::snprintf(status.message, sizeof status.message, "%.100s: %.400s", function, error.what());
  }
  return status;
}

template <class T>
T& required(T* pointer, const char* name) {
  if (!pointer) fail(KERNSPEC_BAD_ARGUMENT, "%s is NULL", name);
  return *pointer;
}
