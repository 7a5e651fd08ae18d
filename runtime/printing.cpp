#include "runtime/printing.h"

#include <algorithm>
#include <complex>
#include <ostream>

#include "core/dtypes.h"
#include "core/text.h"
#include "runtime/context_state.h"

namespace kiln {
namespace detail {
namespace {

// As NumPy's defaults.
constexpr std::int64_t most_shown_whole = 1000, shown_at_each_end = 3;
constexpr std::size_t line_width = 75;

class TensorText {
 public:
  TensorText(const Tensor& tensor, const Context& context)
      : context_(context), shape_(tensor.shape()), shortens_(tensor.numel() > most_shown_whole) {
    read(tensor, 0);
    for (const std::string& value : values_) width_ = std::max(width_, value.size());
  }

  std::string nested(std::size_t dim, std::size_t indent) {
    if (dim == shape_.size()) return text("{:>{}}", values_[next_++], width_);
    const std::size_t inner = shape_.size() - dim - 1;
    const std::size_t in_line =
        inner > 0 ? 1 : std::max<std::size_t>((line_width - std::min(indent, line_width)) / (width_ + 2), 1);
    const std::int64_t items = is_shortened(dim) ? 2 * shown_at_each_end + 1 : shape_[dim];
    std::string list = "[";
    for (std::int64_t i = 0; i < items; ++i) {
      const bool starts_line = static_cast<std::size_t>(i) % in_line == 0;
      if (i > 0)
        list += starts_line ? "," + std::string(std::max<std::size_t>(inner, 1), '\n') + std::string(indent + 1, ' ')
                            : ", ";
      list += is_shortened(dim) && i == shown_at_each_end ? "..." : nested(dim + 1, indent + 1);
    }
    return list + "]";
  }

 private:
  [[nodiscard]] bool is_shortened(std::size_t dim) const { return shortens_ && shape_[dim] > 2 * shown_at_each_end; }

  // The dimensions before `dim` have size 1 in the view, unless nothing after them is shortened.
  void read(const Tensor& view, std::size_t dim) {
    std::size_t shortened = dim;
    while (shortened < shape_.size() && !is_shortened(shortened)) ++shortened;
    if (shortened == shape_.size()) return add_values(view);
    const auto d = static_cast<std::int64_t>(dim);
    for (std::int64_t i = 0; i < shape_[dim]; ++i) {
      if (is_shortened(dim) && i == shown_at_each_end) i = shape_[dim] - shown_at_each_end;
      read(view.slice(d, i, i + 1), dim + 1);
    }
  }

  void add_values(const Tensor& view) {
    const auto add = [&]<class T>(T /*type*/, const auto& write) {
      for (const T value : context_.download<T>(view)) values_.push_back(write(value));
    };
    const auto plain = [](auto value) { return text("{}", value); };
    const int digits = bits_of(view.dtype()) <= 16                                ? 4
                       : view.dtype() == DType::f32 || view.dtype() == DType::c64 ? 7
                                                                                  : 9;
    switch (kind_of(view.dtype())) {
      case Kind::boolean: return add(false, plain);
      case Kind::integer: return view.dtype() == DType::u64 ? add(std::uint64_t{}, plain) : add(std::int64_t{}, plain);
      case Kind::floating: return add(0.0, [&](double x) { return text("{:.{}g}", x, digits); });
      case Kind::complex:
        return add(std::complex<double>(),
                   [&](auto z) { return text("{:.{}g}{:+.{}g}j", z.real(), digits, z.imag(), digits); });
    }
  }

  const Context& context_;
  Dims shape_;
  bool shortens_;
  std::vector<std::string> values_;
  std::size_t width_ = 0, next_ = 0;
};

std::string with_facts(std::string_view name, std::string_view values, const Tensor& tensor) {
  return text("{}({}, {}{}, {})", name, values, tensor.dtype(), tensor.shape(), tensor.device());
}

}  // namespace

std::string tensor_text(std::string_view name, const Tensor& tensor) { return with_facts(name, "...", tensor); }

std::string tensor_text(std::string_view name, const Tensor& tensor, const Context& context) {
  return with_facts(name, tensor.numel() == 0 ? "[]" : TensorText(tensor, context).nested(0, name.size() + 1), tensor);
}

}  // namespace detail

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  const detail::TensorData& data = detail::Access::data(tensor);
  if (detail::is_phantom(data.address)) return stream << detail::tensor_text("Tensor", tensor);
  std::shared_ptr<detail::ContextState> creator = data.allocation ? data.allocation->creator() : nullptr;
  return stream << detail::tensor_text("Tensor", tensor,
                                       creator ? detail::Access::context(std::move(creator)) : Context(data.device));
}

}  // namespace kiln
