#include "runtime/dlpack.h"

#include <algorithm>
#include <array>
#include <bit>
#include <type_traits>

#include "core/access.h"
#include "core/dtypes.h"
#include "core/shapes.h"
#include "core/text.h"
#include "kiln/error.h"
#include "runtime/context_state.h"
#include "runtime/cuda/pointer_check.h"

namespace kiln {
namespace detail::dlpack {
namespace {

constexpr ElementType element_type(const DTypeFacts& row) {
  enum Code : std::uint8_t {
    signed_int,
    unsigned_int,
    ieee,
    bfloat = 4,
    complex,
    boolean,
    e4m3fn = 10,
    e5m2 = 12,
    e8m0 = 14,
    e2m1 = 17
  };
  const auto bits = static_cast<std::uint8_t>(is_nibble(row.dtype) ? 4 : 8 * row.size);
  switch (row.dtype) {
    case DType::boolean: return {boolean, bits};
    case DType::f8e4m3: return {e4m3fn, bits};
    case DType::f8e5m2: return {e5m2, bits};
    case DType::f8e8m0: return {e8m0, bits};
    case DType::f4e2m1: return {e2m1, bits};
    case DType::bf16: return {bfloat, bits};
    default: break;
  }
  if (row.kind == Kind::integer) return {row.is_signed ? signed_int : unsigned_int, bits};
  return {row.kind == Kind::complex ? complex : ieee, bits};
}

// Python asks this of every array in every call, so each type is compared as one word.
DType dtype_from(ElementType type) {
  static constexpr auto words = [] {
    std::array<std::uint32_t, std::size(dtype_table)> list{};
    std::ranges::transform(dtype_table, list.begin(),
                           [](const DTypeFacts& row) { return std::bit_cast<std::uint32_t>(element_type(row)); });
    return list;
  }();
  const auto* found = std::ranges::find(words, std::bit_cast<std::uint32_t>(type));
  if (found != words.end()) return dtype_table[static_cast<std::size_t>(found - words.begin())].dtype;
  fail<TypeError>("from_dlpack: kiln has no dtype for DLPack's type code {} with {} bits and {} lanes", type.code,
                  type.bits, type.lanes);
}

Device device_from(Place place, std::uintptr_t address) {
  if (place.code == DeviceCode::cpu || place.code == DeviceCode::cuda_host) return Device(DeviceType::cpu);
  // DLPack gives managed memory the index 0, whichever GPU it was allocated for.
  if (place.code == DeviceCode::cuda_managed && place.index == 0) place.index = gpu_of_managed_memory(address);
  if ((place.code == DeviceCode::cuda || place.code == DeviceCode::cuda_managed) && place.index >= 0)
    return Device(DeviceType::cuda, place.index);
  fail<DeviceError>("from_dlpack: kiln has no device for DLPack's device type {} with index {}",
                    static_cast<int>(place.code), place.index);
}

template <class Foreign>
struct Imported : Allocation {
  Imported() = default;
  Imported(const Imported&) = delete;
  Imported& operator=(const Imported&) = delete;
  ~Imported() override {
    if (deleter != nullptr) deleter(tensor);
  }

  Foreign* tensor = nullptr;
  void (*deleter)(Foreign*) = nullptr;
};

template <class Managed, class Foreign>
Tensor take_over(Foreign* foreign) {
  if (foreign == nullptr) throw ValueError("from_dlpack: the tensor is null");
  const auto& managed = *reinterpret_cast<const Managed*>(foreign);
  bool read_only = false;
  if constexpr (std::is_same_v<Managed, Versioned>) {
    managed.require_readable();
    read_only = managed.is_read_only();
  }
  const auto owner = std::make_shared<Imported<Foreign>>();
  Tensor tensor = tensor_of(managed.layout, read_only, owner);
  // Only now, so that a tensor which is refused stays the caller's.
  owner->tensor = foreign;
  owner->deleter = managed.deleter;
  return tensor;
}

// PyTorch has fp4 only as bytes of two lanes, which are neighbours along the contiguous dimension.
int paired_dim(const Tensor& tensor) {
  for (int d = tensor.rank() - 1; d >= 0; --d) {
    if (tensor.stride(d) == 1) return d;
  }
  return tensor.rank() - 1;
}

Tensor viewed_along_pairs(const Tensor& tensor, DType dtype) {
  const int dim = paired_dim(tensor);
  return tensor.transpose(dim, -1).view(dtype).transpose(dim, -1);
}

bool goes_in_pairs(const Tensor& tensor) {
  const int dim = paired_dim(tensor);
  if (tensor.dtype() != DType::f4e2m1 || dim < 0 || tensor.stride(dim) != 1) return false;
  for (int d = 0; d < tensor.rank(); ++d) {
    if (d != dim && tensor.size(d) > 1 && tensor.stride(d) % 2 != 0) return false;
  }
  return tensor.size(dim) % 2 == 0;
}

template <class Managed, class Foreign>
Foreign* hand_out(const Tensor& given, Managed managed) {
  struct Exported {
    Managed managed;
    Tensor tensor;
  };
  if (Access::data(given).starts_high)
    throw ValueError("to_dlpack: the tensor starts inside a byte, which DLPack can't say");
  const bool in_pairs = goes_in_pairs(given);
  const Tensor tensor = in_pairs ? viewed_along_pairs(given, DType::u8) : given;
  if (is_phantom(Access::data(tensor).address))
    throw ValueError("to_dlpack: a tensor from a dry context has no memory");
  const auto& allocation = Access::data(tensor).allocation;
  if (const auto creator = allocation ? allocation->creator() : nullptr) creator->throw_arrived_fault();
  managed.layout = {.data = tensor.data(),
                    .place = place_of(tensor.device()),
                    .rank = tensor.rank(),
                    .type = element_type(facts(given.dtype())),
                    .shape = tensor.shape().data(),
                    .strides = tensor.strides().data(),
                    .byte_offset = 0};
  if (in_pairs) managed.layout.type.lanes = 2;
  managed.deleter = [](Foreign* self) { delete static_cast<Exported*>(reinterpret_cast<Managed*>(self)->manager); };
  auto* exported = new Exported{managed, tensor};
  exported->managed.manager = exported;
  return reinterpret_cast<Foreign*>(&exported->managed);
}

}  // namespace

void Versioned::require_readable() const {
  if (version.major != Version().major)
    fail<ValueError>("from_dlpack: the tensor has DLPack version {}.{}, but kiln reads only 1.x", version.major,
                     version.minor);
  if ((flags & padded_flag) != 0 && layout.type.bits * layout.type.lanes < 8)
    throw TypeError("from_dlpack: each element is padded to a byte, but kiln packs two; take the tensor as u8");
}

Place place_of(Device device) {
  return device.type() == DeviceType::cuda ? Place{DeviceCode::cuda, device.index()} : Place{DeviceCode::cpu, 0};
}

namespace {

// CuPy divides a negative stride in bytes as an unsigned number. No tensor could have the huge stride that this gives.
Dims strides_of(const Layout& layout, Ints shape, DType dtype) {
  if (layout.strides == nullptr) return row_major_strides(shape);
  const std::int64_t size = bytes_of(dtype);
  Dims strides(Ints(layout.strides, shape.size()));
  for (std::size_t d = 0; d < shape.size(); ++d) {
    std::uint64_t bytes = 0;
    if (!__builtin_mul_overflow(strides[d], size, &bytes) && bytes > INT64_MAX)
      strides[d] = static_cast<std::int64_t>(bytes) / size;
  }
  return strides;
}

}  // namespace

Tensor tensor_of(const Layout& layout, bool read_only, const std::shared_ptr<Allocation>& owner) {
  if (layout.rank < 0 || (layout.rank > 0 && layout.shape == nullptr))
    fail<ShapeError>("from_dlpack: the tensor has {} dimensions, but no shape", layout.rank);
  const Ints shape(layout.shape, static_cast<std::size_t>(layout.rank));
  const auto address = reinterpret_cast<std::uintptr_t>(layout.data);
  const bool in_pairs = layout.type.bits == 4 && layout.type.lanes == 2;
  const DType dtype = in_pairs ? DType::u8 : dtype_from(layout.type);
  // Any address will do, until the extent is known.
  owner->extent = {1, UINTPTR_MAX};
  // A braced list would first clear the room for 64 sizes and strides.
  TensorData data;
  data.address = address != 0 ? address + layout.byte_offset : 0;
  data.dtype = dtype;
  data.read_only = read_only;
  data.device = device_from(layout.place, address);
  data.allocation = owner;
  data.shape = shape;
  data.strides = strides_of(layout, shape, dtype);
  Tensor tensor = make_tensor(std::move(data), "from_dlpack");
  owner->extent = Access::data(tensor).extent;
  if (!in_pairs) return tensor;
  if (const int dim = paired_dim(tensor); dim < 0 || (tensor.stride(dim) != 1 && tensor.size(dim) > 1))
    throw ShapeError(
        "from_dlpack: the tensor has two elements in each byte, but no contiguous dimension; take it whole, and slice "
        "it in kiln");
  return viewed_along_pairs(tensor, dtype_from({layout.type.code, 4}));
}

}  // namespace detail::dlpack

namespace dlpack = detail::dlpack;

Tensor from_dlpack(DLManagedTensorVersioned* tensor) { return dlpack::take_over<dlpack::Versioned>(tensor); }
Tensor from_dlpack(DLManagedTensor* tensor) { return dlpack::take_over<dlpack::Unversioned>(tensor); }

DLManagedTensorVersioned* to_dlpack(const Tensor& tensor) {
  const std::uint64_t flags = detail::Access::data(tensor).read_only ? dlpack::Versioned::read_only_flag : 0;
  return dlpack::hand_out<dlpack::Versioned, DLManagedTensorVersioned>(tensor, {.flags = flags});
}

DLManagedTensor* to_dlpack_unversioned(const Tensor& tensor) {
  if (detail::Access::data(tensor).read_only)
    throw ValueError("to_dlpack: the tensor is read-only, which DLPack can't say before version 1.0");
  return dlpack::hand_out<dlpack::Unversioned, DLManagedTensor>(tensor, {});
}

}  // namespace kiln
