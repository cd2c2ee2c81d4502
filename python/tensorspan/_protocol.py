"""The constants of protocol/README.md. scripts/protocol.ts writes this file from protocol/constants.json."""

from typing import Final

# The version of the protocol, which both sides check.
VERSION: Final = 2

# The most bytes in one frame, apart from its tensors' memory.
MAX_FRAME_BYTES: Final = 1073741824

# The deepest nesting of containers in a value.
MAX_DEPTH: Final = 200

# The most values in one message. Many more would exhaust V8's heap.
MAX_VALUES: Final = 33554432

# How many values a container counts as, besides its contents.
CONTAINER_VALUES: Final = 8

# A list of so many texts or like dicts is written as texts or rows.
LONG_LIST_ITEMS: Final = 8

# A binary of so many bytes travels as a tensor.
LARGE_BINARY_BYTES: Final = 65536

# A worker waits once so many bytes of LOGs are without credit.
LOG_WINDOW_BYTES: Final = 1048576

# Records may share a part of so many values any number of times.
SMALL_PART_VALUES: Final = 256

# The most values that larger shared parts may add to a result.
MAX_REPEATED_VALUES: Final = 4194304

# The kind of a message.
KIND_HELLO: Final = 0
KIND_CALL: Final = 1
KIND_RESULT: Final = 2
KIND_ERROR: Final = 3
KIND_DONE: Final = 4
KIND_RELEASE: Final = 5
KIND_CALLBACK: Final = 6
KIND_MEMORY: Final = 7
KIND_LOG: Final = 8

# The positions of the fields that every message starts with.
MESSAGE_FIELD_KIND: Final = 0
MESSAGE_FIELD_ID: Final = 1
MESSAGE_FIELD_REFERENCES: Final = 2

# The positions of the fields of HELLO.
HELLO_FIELD_VERSION: Final = 3
HELLO_FIELD_ARRAYS: Final = 4
HELLO_FIELD_SHARED_ALLOCATOR: Final = 5
HELLO_FIELD_LOGS: Final = 6

# The positions of the fields of CALL.
CALL_FIELD_WITHIN: Final = 3
CALL_FIELD_TARGET: Final = 4
CALL_FIELD_ARGS: Final = 5
CALL_FIELD_KWARGS: Final = 6
CALL_FIELD_ARRAYS: Final = 7
CALL_FIELD_FORM: Final = 8
CALL_FIELD_MAY_CANCEL: Final = 9
CALL_FIELD_FOLLOWS: Final = 10

# The position of the field of RESULT.
RESULT_FIELD_VALUE: Final = 3

# The positions of the fields of an ERROR from the worker.
WORKER_ERROR_FIELD_CODE: Final = 3
WORKER_ERROR_FIELD_TEXT: Final = 4
WORKER_ERROR_FIELD_TYPE: Final = 5
WORKER_ERROR_FIELD_TRACEBACK: Final = 6
WORKER_ERROR_FIELD_MISSING: Final = 7
WORKER_ERROR_FIELD_DETAILS: Final = 8
WORKER_ERROR_FIELD_EXCEPTION: Final = 9

# The positions of the fields of an ERROR from the host.
HOST_ERROR_FIELD_TEXT: Final = 3
HOST_ERROR_FIELD_STACK: Final = 4

# The position of the field of RELEASE.
RELEASE_FIELD_RELEASED: Final = 3

# The positions of the fields of CALLBACK.
CALLBACK_FIELD_REFERENCE: Final = 3
CALLBACK_FIELD_ARGS: Final = 4

# The position of the field of MEMORY.
MEMORY_FIELD_BYTES: Final = 3

# The positions of the fields of LOG.
LOG_FIELD_RECORD: Final = 3
LOG_FIELD_EXTRA: Final = 4

# The kind of a control message.
CONTROL_CANCEL: Final = 0
CONTROL_FORGET: Final = 1
CONTROL_SHUTDOWN: Final = 2
CONTROL_LOG_CREDIT: Final = 3
CONTROL_LEAVE: Final = 4

# The positions of the numbers in a worker's status.
STATUS_FIELD_RUNNING: Final = 0
STATUS_FIELD_CANCELS_SENT: Final = 1
STATUS_FIELD_LAST_STARTED: Final = 2

# The first element of each array that encodes a value.
TAG_LIST: Final = 0
TAG_TUPLE: Final = 1
TAG_DICT: Final = 2
TAG_SET: Final = 3
TAG_FLOATS: Final = 4
TAG_BIG_INT: Final = 5
TAG_FLOAT: Final = 6
TAG_UTF16: Final = 7
TAG_TENSOR: Final = 8
TAG_HANDLE: Final = 9
TAG_FUNCTION: Final = 10
TAG_COMPOSITE: Final = 11
TAG_OBJECT: Final = 12
TAG_UNDEFINED: Final = 13
TAG_DATE: Final = 14
TAG_TEXT: Final = 15
TAG_SLICE: Final = 16
TAG_ELLIPSIS: Final = 17
TAG_CLASSES: Final = 18
TAG_INSTANCE: Final = 19
TAG_RECORD: Final = 20
TAG_KEPT: Final = 21
TAG_ITERATOR: Final = 22
TAG_TABLE: Final = 23
TAG_ROWS: Final = 24
TAG_TEXTS: Final = 25
TAG_BYTES: Final = 26
TAG_SHARED: Final = 27
TAG_ORIGIN: Final = 28

# How a handle's object can be iterated.
ITERABILITY_NONE: Final = 0
ITERABILITY_ITERABLE: Final = 1
ITERABILITY_ITERATOR: Final = 2

# The kind of a ZeroMQ message between a host and a remote server.
PART_OPEN: Final = 0
PART_FRAME: Final = 1
PART_DATA: Final = 2
PART_CREDIT: Final = 3
PART_ABANDON: Final = 4
PART_CONTROL: Final = 5
PART_PROBE: Final = 6
PART_BYE: Final = 7
