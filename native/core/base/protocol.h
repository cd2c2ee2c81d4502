// The constants of protocol/README.md. scripts/protocol.ts writes this file from protocol/constants.json.

#pragma once

#include <cstddef>
#include <cstdint>

namespace tensorspan::protocol {

/// The version of the protocol, which both sides check.
inline constexpr size_t kVersion = 2;

/// The most bytes in one frame, apart from its tensors' memory.
inline constexpr size_t kMaxFrameBytes = 1073741824;

/// The deepest nesting of containers in a value.
inline constexpr size_t kMaxDepth = 200;

/// The most values in one message. Many more would exhaust V8's heap.
inline constexpr size_t kMaxValues = 33554432;

/// How many values a container counts as, besides its contents.
inline constexpr size_t kContainerValues = 8;

/// A list of so many texts or like dicts is written as texts or rows.
inline constexpr size_t kLongListItems = 8;

/// A binary of so many bytes travels as a tensor.
inline constexpr size_t kLargeBinaryBytes = 65536;

/// A worker waits once so many bytes of LOGs are without credit.
inline constexpr size_t kLogWindowBytes = 1048576;

/// Records may share a part of so many values any number of times.
inline constexpr size_t kSmallPartValues = 256;

/// The most values that larger shared parts may add to a result.
inline constexpr size_t kMaxRepeatedValues = 4194304;

/// The kind of a message.
struct Kind {
  static constexpr uint8_t kHello = 0;
  static constexpr uint8_t kCall = 1;
  static constexpr uint8_t kResult = 2;
  static constexpr uint8_t kError = 3;
  static constexpr uint8_t kDone = 4;
  static constexpr uint8_t kRelease = 5;
  static constexpr uint8_t kCallback = 6;
  static constexpr uint8_t kMemory = 7;
  static constexpr uint8_t kLog = 8;
};

/// The positions of the fields that every message starts with.
struct MessageField {
  static constexpr uint8_t kKind = 0;
  static constexpr uint8_t kId = 1;
  static constexpr uint8_t kReferences = 2;
};

/// The positions of the fields of HELLO.
struct HelloField {
  static constexpr uint8_t kVersion = 3;
  static constexpr uint8_t kArrays = 4;
  static constexpr uint8_t kSharedAllocator = 5;
  static constexpr uint8_t kLogs = 6;
};

/// The positions of the fields of CALL.
struct CallField {
  static constexpr uint8_t kWithin = 3;
  static constexpr uint8_t kTarget = 4;
  static constexpr uint8_t kArgs = 5;
  static constexpr uint8_t kKwargs = 6;
  static constexpr uint8_t kArrays = 7;
  static constexpr uint8_t kForm = 8;
  static constexpr uint8_t kMayCancel = 9;
  static constexpr uint8_t kFollows = 10;
};

/// The position of the field of RESULT.
struct ResultField {
  static constexpr uint8_t kValue = 3;
};

/// The positions of the fields of an ERROR from the worker.
struct WorkerErrorField {
  static constexpr uint8_t kCode = 3;
  static constexpr uint8_t kText = 4;
  static constexpr uint8_t kType = 5;
  static constexpr uint8_t kTraceback = 6;
  static constexpr uint8_t kMissing = 7;
  static constexpr uint8_t kDetails = 8;
  static constexpr uint8_t kException = 9;
};

/// The positions of the fields of an ERROR from the host.
struct HostErrorField {
  static constexpr uint8_t kText = 3;
  static constexpr uint8_t kStack = 4;
};

/// The position of the field of RELEASE.
struct ReleaseField {
  static constexpr uint8_t kReleased = 3;
};

/// The positions of the fields of CALLBACK.
struct CallbackField {
  static constexpr uint8_t kReference = 3;
  static constexpr uint8_t kArgs = 4;
};

/// The position of the field of MEMORY.
struct MemoryField {
  static constexpr uint8_t kBytes = 3;
};

/// The positions of the fields of LOG.
struct LogField {
  static constexpr uint8_t kRecord = 3;
  static constexpr uint8_t kExtra = 4;
};

/// The kind of a control message.
struct Control {
  static constexpr uint8_t kCancel = 0;
  static constexpr uint8_t kForget = 1;
  static constexpr uint8_t kShutdown = 2;
  static constexpr uint8_t kLogCredit = 3;
  static constexpr uint8_t kLeave = 4;
};

/// The positions of the numbers in a worker's status.
struct StatusField {
  static constexpr uint8_t kRunning = 0;
  static constexpr uint8_t kCancelsSent = 1;
  static constexpr uint8_t kLastStarted = 2;
};

/// The first element of each array that encodes a value.
struct Tag {
  static constexpr uint8_t kList = 0;
  static constexpr uint8_t kTuple = 1;
  static constexpr uint8_t kDict = 2;
  static constexpr uint8_t kSet = 3;
  static constexpr uint8_t kFloats = 4;
  static constexpr uint8_t kBigInt = 5;
  static constexpr uint8_t kFloat = 6;
  static constexpr uint8_t kUtf16 = 7;
  static constexpr uint8_t kTensor = 8;
  static constexpr uint8_t kHandle = 9;
  static constexpr uint8_t kFunction = 10;
  static constexpr uint8_t kComposite = 11;
  static constexpr uint8_t kObject = 12;
  static constexpr uint8_t kUndefined = 13;
  static constexpr uint8_t kDate = 14;
  static constexpr uint8_t kText = 15;
  static constexpr uint8_t kSlice = 16;
  static constexpr uint8_t kEllipsis = 17;
  static constexpr uint8_t kClasses = 18;
  static constexpr uint8_t kInstance = 19;
  static constexpr uint8_t kRecord = 20;
  static constexpr uint8_t kKept = 21;
  static constexpr uint8_t kIterator = 22;
  static constexpr uint8_t kTable = 23;
  static constexpr uint8_t kRows = 24;
  static constexpr uint8_t kTexts = 25;
  static constexpr uint8_t kBytes = 26;
  static constexpr uint8_t kShared = 27;
  static constexpr uint8_t kOrigin = 28;
};

/// How a handle's object can be iterated.
struct Iterability {
  static constexpr uint8_t kNone = 0;
  static constexpr uint8_t kIterable = 1;
  static constexpr uint8_t kIterator = 2;
};

/// The kind of a ZeroMQ message between a host and a remote server.
struct Part {
  static constexpr uint8_t kOpen = 0;
  static constexpr uint8_t kFrame = 1;
  static constexpr uint8_t kData = 2;
  static constexpr uint8_t kCredit = 3;
  static constexpr uint8_t kAbandon = 4;
  static constexpr uint8_t kControl = 5;
  static constexpr uint8_t kProbe = 6;
  static constexpr uint8_t kBye = 7;
};

}  // namespace tensorspan::protocol
