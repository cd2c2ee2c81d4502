#pragma once

#include "core/cuda/driver.h"

/// The driver's flags, attributes and statuses. test/gpu/abi.cpp compares them with NVIDIA's header.
namespace tensorspan::cuda {

inline constexpr unsigned kNonBlocking = 1;
inline constexpr unsigned kBlockingSync = 1;
inline constexpr unsigned kNoTiming = 2;
/// Both for allocating host memory and for registering it.
inline constexpr unsigned kPortable = 1;
inline constexpr int kPosixDescriptor = 1;
inline constexpr int kLeastGranularity = 0;

inline constexpr int kHostRegister = 99;
inline constexpr int kVirtualMemory = 102;
inline constexpr int kPosixDescriptors = 103;

inline constexpr Status kNotInitialized = 3;
inline constexpr Status kStubLibrary = 34;
inline constexpr Status kNoDevice = 100;
inline constexpr Status kDriverMismatch = 803;
/// Faults of a kernel, of the memory or of the device, after which every call in the context fails.
inline constexpr Status kPoisons[] = {214, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911};

}  // namespace tensorspan::cuda
