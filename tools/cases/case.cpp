#include "tools/cases/case.h"

#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "codegen/manifest/reader.h"
#include "core/text.h"
#include "kiln/error.h"
#include "runtime/context_state.h"
#include "tests/support/reference.h"

namespace kiln::tools {
namespace {

using detail::fail;
using detail::text;
using testing::Real;
using testing::Value;
using Json = nlohmann::json;
using Bytes = std::vector<std::uint8_t>;

// Not a kiln::Error, so that it can't pass for an expected one.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

Value value_of(const Json& json) {
  const std::optional<detail::Number> number = detail::read_number(json);
  if (!number) fail<Failure>("{} is not a number", json.dump());
  return std::visit([](auto held) { return Value(held); }, *number);
}

std::string value_text(Value value) {
  return value.imag() == 0 ? text("{}", value.real()) : text("[{}, {}]", value.real(), value.imag());
}

bool is_close(Real got, Real want, DType dtype) {
  const bool is_double = dtype == DType::f64 || dtype == DType::c128;
  const Real relative = dtype == DType::f16 ? 2e-3 : dtype == DType::bf16 ? 1.6e-2 : is_double ? 1e-10 : 1e-5;
  const Real absolute = dtype == DType::f16 ? 1e-4 : dtype == DType::bf16 ? 1e-3 : relative;
  if (!std::isfinite(got) || !std::isfinite(want)) return got == want || (std::isnan(got) && std::isnan(want));
  return std::abs(got - want) <= absolute + relative * std::abs(want);
}

// A tensor's whole buffer, written and read back without any kernel.
struct Buffer {
  detail::OperandLayout layout;
  Bytes before;
  Tensor raw;
  Tensor tensor;
};

class CaseRun {
 public:
  CaseRun(const Json& line, Device device) : line_(line), context_(device) {}

  void run() {
    const std::string thrown = error_of([&] { call(); });
    const std::string expected = line_.value("error", "");
    if (thrown != expected)
      fail<Failure>("expected {}, got {}", expected.empty() ? "a result" : expected + " error",
                    thrown.empty() ? "none" : message_);
    // A gather that meets a bad index still writes its output.
    const bool may_have_written = thrown.empty() || (thrown == "index" && out_.has_value());
    const std::size_t result = out_.value_or(0);
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      Bytes after = context_.download<std::uint8_t>(buffers_[i].raw);
      if (i == result && may_have_written) check_elements(buffers_[i], after, thrown.empty());
      if (after != buffers_[i].before) fail<Failure>("tensor {} changed where it should not have", i);
    }
  }

 private:
  template <class Work>
  std::string error_of(const Work& work) {
    try {
      work();
      return "";
    } catch (const Error& error) {
      message_ = error.what();
      const auto is = [&]<class Kind>(const Kind* /*kind*/) { return dynamic_cast<const Kind*>(&error) != nullptr; };
      return is(static_cast<ShapeError*>(nullptr))   ? "shape"
             : is(static_cast<TypeError*>(nullptr))  ? "type"
             : is(static_cast<ValueError*>(nullptr)) ? "value"
             : is(static_cast<IndexError*>(nullptr)) ? "index"
                                                     : "other";
    }
  }

  Tensor make_tensor(const detail::TensorRequest& request) {
    const detail::OperandLayout& layout = request.layout;
    const auto size = static_cast<std::size_t>(testing::bytes_of(layout.dtype));
    const Json data = request.json != nullptr && request.json->is_object() ? request.json->value("data", Json::array())
                                                                           : Json::array();
    Bytes bytes(std::max(data.size(), static_cast<std::size_t>(layout.buffer_elements())) * size);
    for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::uint8_t>(0xa5 + 7 * i);
    for (std::size_t i = 0; i < data.size(); ++i)
      testing::encode(layout.dtype == DType::boolean ? DType::u8 : layout.dtype, value_of(data[i]), &bytes[i * size]);
    const Tensor raw = context_.upload(bytes, {bytes.size()});
    if (request.is_out) out_ = buffers_.size();
    return buffers_
        .emplace_back(
            Buffer{layout, bytes, raw, raw.view(layout.dtype).as_strided(layout.shape, layout.strides, layout.offset)})
        .tensor;
  }

  void call() {
    const detail::ReaderOptions options{[&](const detail::TensorRequest& request) { return make_tensor(request); },
                                        {"about", "data", "expect", "error", "exact"}};
    for (const detail::NodePtr& root : read_calls(line_, options)) {
      const detail::Node& value = *root->arguments.back();
      if (out_ && !line_.contains("error") &&
          (value.dtype != root->dtype || value.shape() != root->argument(0).shape())) {
        fail<Failure>("the expression is {} {}, not {} {}", value.dtype, value.shape(), root->dtype,
                      root->argument(0).shape());
      }
      detail::run(context_, *root);
    }
    context_.synchronize();
  }

  // Compares the tensor's elements if asked to, then puts back what they were, which leaves only changes to gaps.
  void check_elements(const Buffer& buffer, Bytes& after, bool compare) const {
    const detail::OperandLayout& layout = buffer.layout;
    const std::int64_t size = testing::bytes_of(layout.dtype);
    const std::int64_t count = buffer.tensor.numel();
    if (compare && std::ssize(line_.at("expect")) != count)
      fail<Failure>("{} values are expected of {} elements", line_.at("expect").size(), count);
    for (std::int64_t position = 0; position < count; ++position) {
      std::int64_t at = layout.offset;
      std::int64_t rest = position;
      for (std::size_t d = layout.shape.size(); d-- > 0; rest /= layout.shape[d])
        at += rest % layout.shape[d] * layout.strides[d];
      if (compare) check_element(layout.dtype, &after[at * size], position);
      std::memcpy(&after[at * size], &buffer.before[at * size], size);
    }
  }

  void check_element(DType dtype, const std::uint8_t* element, std::int64_t position) const {
    const DType stored = dtype == DType::boolean ? DType::u8 : dtype;
    std::array<std::uint8_t, 16> rounded{};
    testing::encode(dtype, value_of(line_.at("expect")[position]), rounded.data());
    const Value want = testing::decode(stored, rounded.data());
    const Value got = testing::decode(stored, element);
    const bool exact = line_.value("exact", false) || testing::kind_of(dtype) <= testing::Kind::integer;
    if (exact ? testing::identical(got, want)
              : is_close(got.real(), want.real(), dtype) && is_close(got.imag(), want.imag(), dtype))
      return;
    fail<Failure>("element {} is {}, not {}", position, value_text(got), value_text(want));
  }

  const Json& line_;
  Context context_;
  std::vector<Buffer> buffers_;
  std::optional<std::size_t> out_;
  std::string message_;
};

// Every op that the call names, nested ones too.
void collect_ops(const Json& call, std::vector<std::string>& ops) {
  if (!call.is_object() || !call.contains("op")) return;
  ops.push_back(call.at("op"));
  for (const Json& argument : call.value("args", Json::array())) collect_ops(argument, ops);
}

}  // namespace

std::string run_case(std::string_view line, Device device) {
  std::vector<std::string> ops;
  try {
    const Json json = detail::parse_line(line);
    collect_ops(json, ops);
    // An unknown op is a ValueError too, but not the one that a case may expect.
    for (const std::string& op : ops) detail::find_op(op);
    CaseRun(json, device).run();
    return "";
  } catch (const std::exception& error) {
    return text("{}: {}", ops.empty() ? "case" : ops.front(), error.what());
  }
}

}  // namespace kiln::tools
