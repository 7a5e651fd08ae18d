// What a kind of device must provide, and the registry of those that do.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/architecture.h"
#include "core/tensor_data.h"
#include "kiln/error.h"
#include "templates/fault_record.h"

namespace kiln::detail {

class Definition;

struct CompileRequest {
  std::string_view name;
  std::string_view source;
  Architecture architecture;
  bool fast_math = false;
  bool defines_functions = false;
  bool line_info = false;
  const Definition* kernel = nullptr;  // If the source holds a user's text.

  [[nodiscard]] bool is_raw() const;
  [[nodiscard]] std::span<const std::filesystem::path> include_dirs() const;
};

// Needs no device. It may be called from several threads.
class Compiler {
 public:
  virtual ~Compiler() = default;
  // Binaries of one flavor, such as "cu13", can stand in for each other.
  [[nodiscard]] virtual std::string flavor() const = 0;
  [[nodiscard]] virtual std::string version() const = 0;
  // These two throw CompileError. For a GPU, the binary of a raw kernel ends with a null and the name of its symbol.
  virtual void require_support(Architecture architecture) const = 0;
  [[nodiscard]] virtual std::string compile(const CompileRequest& request) const = 0;
};

// A binary that is not for this device or driver. One from the disk is then compiled again.
class BinaryRefused : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

struct RawInterface;

// A kernel on one device. It is valid until Processor::unload_all(), or a reset.
struct LoadedKernel {
  void* handle = nullptr;
  int threads = 0;
  bool cooperates = false;
  std::shared_ptr<const RawInterface> raw = nullptr;  // Null for a kernel that kiln has generated.
};

struct KernelLaunch {
  const LoadedKernel& kernel;
  std::array<std::uint32_t, 3> grid, block;
  std::uint32_t shared_bytes;
  // The address and size of each.
  std::span<void*> arguments;
  std::span<const std::size_t> sizes;
};

// Takes work to run in order. Members throw DeviceError.
class Launcher {
 public:
  virtual ~Launcher() = default;
  virtual void launch(const KernelLaunch& launch) = 0;
  virtual void clear(void* data, std::size_t bytes) = 0;
};

// Keeps work, to queue it again and again.
class Recording : public Launcher {
 public:
  virtual void finish() = 0;
  virtual void replay() = 0;
};

// One context's record of a bad index.
struct FaultSlot {
  device::FaultRecord* on_host = nullptr;
  device::FaultRecord* on_device = nullptr;
  std::uint32_t* claim = nullptr;
};

// What freed memory waits for, before it is used again.
enum class Reuse : std::uint8_t {
  after_stream,      // The work on the queue's stream.
  after_retirement,  // What any queue of the device has named with hold_up_retirement().
  at_once,           // Nothing. It goes back to the system, since no call is likely to need it soon.
  after_device,      // There is no telling, so Processor::unload_all().
};

// A stream of one device. Members throw DeviceError unless they say otherwise.
class Queue : public Launcher {
 public:
  // `held` is dropped once the recording can't run any more.
  virtual std::unique_ptr<Recording> record(std::shared_ptr<const void> held) = 0;
  virtual void synchronize() = 0;
  // The same, also for what other threads have queued on their own per-thread streams.
  virtual void drain() = 0;
  // Whether calls are being recorded in a graph instead of run, or can't be queued because of a capture.
  [[nodiscard]] virtual bool is_capturing() const = 0;
  // What tells the capture that is recording calls from all others in the process, or 0.
  [[nodiscard]] virtual std::uint64_t capture_id() const = 0;
  // During such a capture: drops `held`, on another thread, once the graph can't run any more.
  virtual void keep_for_graph(std::shared_ptr<const void> held) = 0;
  // Whether work runs in the order that it was queued, from whatever thread.
  [[nodiscard]] virtual bool is_ordered() const noexcept = 0;

  // Memory for use in this stream's order. With `at_once` it is ready for any stream, and no capture records it.
  virtual void* allocate(std::size_t bytes, bool at_once) = 0;
  virtual void free(void* data, Reuse reuse) noexcept = 0;
  // Names the work that is queued so far. Returns false if it can't.
  [[nodiscard]] virtual bool hold_up_retirement() noexcept = 0;
  // A stream of the device that has no work, and is never captured or destroyed.
  [[nodiscard]] virtual void* idle_stream() const noexcept = 0;
  // Has read `from` when it returns. With `at_once` it doesn't wait for queued work, which must not use `to`.
  virtual void copy_to_device(void* to, const void* from, std::size_t bytes, bool at_once) = 0;
  // Waits for the stream.
  virtual void copy_to_host(void* to, const void* from, std::size_t bytes) = 0;

  // Unless these bytes lie in one allocation that the device can reach, the end of a sentence about them.
  [[nodiscard]] virtual std::optional<std::string> find_misplacement(Extent extent) const = 0;

  [[nodiscard]] virtual FaultSlot fault_slot() const noexcept = 0;
  // The slot's memory is gone unless this returns: after a reset, in a forked child, or as the process exits.
  virtual void require_alive() const = 0;
  // No kernel will write to the slot, and it holds no fault, so another queue may have it.
  virtual void release_fault_slot() noexcept = 0;
  // The caller may now destroy the stream. Only what concerns memory and the fault slot is called after this.
  virtual void close() noexcept = 0;
};

// One device index.
class Processor {
 public:
  virtual ~Processor() = default;
  [[nodiscard]] virtual Architecture architecture() const = 0;
  // Those that it can run, the best first.
  [[nodiscard]] virtual std::vector<std::string> flavors() const = 0;
  // How often it has found the device reset, which destroys every kernel and leaves earlier queues useless.
  [[nodiscard]] virtual std::uint64_t resets() const = 0;
  virtual std::unique_ptr<Queue> open(void* stream) = 0;
  // After open(). Returns LoadedKernel::handle. Throws BinaryRefused or DeviceError.
  virtual void* load(const std::string& binary, const std::string& entry) = 0;
  // Lets a kernel have as much dynamic shared memory as can be, and returns that.
  virtual std::size_t allow_shared_memory(void* kernel) = 0;
  // Waits for the device, then gives back its kernels and the memory that no tensor holds. Every queue must be closed.
  virtual void unload_all() = 0;
};

// Back ends and their processors are never destroyed, so kiln works from static destructors.
class Backend {
 public:
  virtual ~Backend() = default;
  // Throws DeviceError.
  [[nodiscard]] virtual Device resolve(int index) = 0;
  // The device that Context() would take, if there is one. Throws DeviceError if the driver is broken.
  [[nodiscard]] virtual std::optional<Device> preferred() = 0;
  virtual Processor& processor(Device resolved) = 0;
  // Loads it on first use. Throws CompileError.
  virtual const Compiler& compiler() = 0;
};

Backend& backend_for(DeviceType type);

// The first back end's preferred device.
Device default_device();

}  // namespace kiln::detail
