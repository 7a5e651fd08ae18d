// Follows the source of a raw kernel, and says what its parameters are. It uses nothing that the source might redefine.
#pragma once

namespace kiln_raw {

// The host finds a table of parameters in the binary by this.
enum : unsigned long { table_mark = 0x6d72705f6e6c696bUL };
enum Kind : unsigned { value = 1, integer, floating, pointer_to_const, pointer };

struct Parameter {
  unsigned bytes, kind;
};

template <unsigned long Count>
struct Table {
  unsigned long mark, count;
  Parameter parameters[Count + 1];
};

template <class T>
__device__ auto kind_of(const T&) -> char (&)[__is_class(T) || __is_union(T) ? value : integer];
__device__ auto kind_of(const float&) -> char (&)[floating];
__device__ auto kind_of(const double&) -> char (&)[floating];
template <class T>
__device__ auto kind_of(const T*) -> char (&)[pointer_to_const];
template <class T>
__device__ auto kind_of(T*) -> char (&)[pointer];

template <class... Parameters>
__device__ constexpr Table<sizeof...(Parameters)> table_of(void (* /*kernel*/)(Parameters...)) {
  return {table_mark,
          sizeof...(Parameters),
          {{sizeof(Parameters), sizeof(kind_of(*static_cast<Parameters*>(nullptr)))}...}};
}

#ifndef __CUDACC__
template <class T>
T take_next(void* const*& arguments) {
  alignas(T) char copy[sizeof(T)];
  __builtin_memcpy(copy, *arguments++, sizeof(T));
  return *reinterpret_cast<T*>(copy);
}

// Braces take their items in order, which a call need not.
struct InOrder {
  template <class... Parameters>
  explicit InOrder(void (*kernel)(Parameters...), Parameters... values) {
    kernel(values...);
  }
};

template <class... Parameters>
void call(void (*kernel)(Parameters...), [[maybe_unused]] void* const* arguments) {
  InOrder{kernel, take_next<Parameters>(arguments)...};
}
#endif

}  // namespace kiln_raw
