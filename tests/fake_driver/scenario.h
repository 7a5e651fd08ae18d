// What the tests against the fake driver share. NVRTC is the real one.
#pragma once

#include <kiln/kiln.h>

#include <functional>
#include <vector>

#include "tests/fake_driver/fake_cuda.h"
#include "tests/support/process.h"

namespace fake_cuda {

inline const std::vector<int> no_gpu;
inline const std::vector<int> one_gpu{90};
inline const std::vector<int> three_gpus{90, 80, 90};

// kiln reads the device list once, so each scenario gets a new process. It starts with no disk cache.
inline void on_machine(const std::vector<int>& gpus, const std::function<void()>& scenario, const char* printed = "") {
  kiln::testing::in_new_process(
      [&] {
        set_devices(gpus);
        kiln::configure({.nvrtc = kiln::settings().nvrtc});
        scenario();
      },
      printed);
}

inline kiln::Device cuda(int index) { return kiln::Device(kiln::DeviceType::cuda, index); }

// One launch, always of the same kernel.
inline void add_on(kiln::Device device) {
  const kiln::Context context(device);
  const kiln::Tensor x = context.empty({1024}, kiln::DType::f32);
  context.assign(context.empty({1024}, kiln::DType::f32), x + 1);
  context.synchronize();
}

}  // namespace fake_cuda
