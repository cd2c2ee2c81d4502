// Fails when the product reaches the operating system from anywhere but the backends of native/core/os.
import { readdirSync, readFileSync } from "node:fs";

const words = (text: string): string[] => text.trim().split(/\s+/);

/** The standard C++ library, but for <csignal>: signals are the system's. */
const STANDARD = words(`
  algorithm any array atomic barrier bit bitset cassert cctype cerrno cfenv cfloat charconv chrono cinttypes climits cmath
  compare complex concepts condition_variable cstdarg cstddef cstdint cstdio cstdlib cstring ctime deque exception
  filesystem forward_list fstream functional future initializer_list iomanip ios iosfwd istream iterator latch limits
  list locale map memory memory_resource mutex new numbers numeric optional ostream queue random ranges ratio semaphore set
  shared_mutex source_location span sstream stack stdexcept stop_token streambuf string string_view system_error thread
  tuple type_traits typeindex typeinfo unordered_map unordered_set utility valarray variant vector version`);
/** The public headers are C. */
const STANDARD_C = words("stddef.h stdint.h stdlib.h string.h");
const COMPILER = words("arm_neon.h immintrin.h nmmintrin.h sanitizer/asan_interface.h");
const LIBRARIES = words(`
  libdeflate.h napi.h node_api.h openssl/sha.h Python.h rapidjson/ utf8proc.h xxhash.h zlib.h zstd.h zstd_errors.h`);
/** The system headers that macOS, musl and glibc all have. */
const PORTABLE_SYSTEM = words(`
  arpa/inet.h csignal dirent.h dlfcn.h fcntl.h netinet/in.h poll.h pthread.h sys/file.h sys/mman.h sys/random.h
  sys/resource.h sys/socket.h sys/stat.h sys/types.h sys/uio.h sys/un.h sys/wait.h unistd.h`);

const OS = "native/core/os/";
/** A path into one of Linux's file systems of kernel state. */
const KERNEL_PATH = /(?<![\w./-])\/(?:proc|sys)\//;

function filesIn(folder: string, pattern: RegExp): string[] {
  const names = readdirSync(folder, { recursive: true, encoding: "utf8" });
  return names.filter((name) => pattern.test(name)).map((name) => `${folder}/${name}`);
}

/** The folder of the backend that `path` is in, if any. */
function backendOf(path: string): string | undefined {
  return /(?:^|\/)core\/os\/([^/]+)\//.exec(path)?.[1];
}

function allowedIn(file: string): string[] {
  if (backendOf(file) === "posix") return [...STANDARD, ...PORTABLE_SYSTEM];
  if (file.startsWith(OS)) return STANDARD;
  return [...STANDARD, ...COMPILER, ...LIBRARIES, ...(file.startsWith("native/include/") ? STANDARD_C : [])];
}

function* includeProblems(file: string, text: string): Generator<string> {
  const backend = backendOf(file);
  const allowed = allowedIn(file);
  for (const [, opening, header = ""] of text.matchAll(/^\s*#\s*include\s*([<"])([^>"]+)/gm)) {
    if (opening === '"' && /^(core|node|python)\/|^tensorspan(_node)?\.h$/.test(header)) {
      const owner = backendOf(header);
      if (owner && (!backend || ![backend, "posix"].includes(owner))) yield `it includes ${header}, a backend's own`;
    } else if (!backend || backend === "posix") {
      const isListed = allowed.some((each) => (each.endsWith("/") ? header.startsWith(each) : header === each));
      if (!isListed)
        yield `it includes ${header}, which ${backend ? "not every POSIX system has" : "only a backend may"}`;
    }
  }
}

function* problems(): Generator<[file: string, problem: string]> {
  const native = filesIn("native", /^(?!test\/|fuzz\/).*\.(h|c|cpp)$/);
  for (const file of [...native, ...filesIn("src", /\.[jt]s$/), ...filesIn("python/tensorspan", /\.pyi?$/)]) {
    const text = readFileSync(file, "utf8");
    if (file.startsWith("native/")) for (const problem of includeProblems(file, text)) yield [file, problem];
    const path = KERNEL_PATH.exec(text)?.[0];
    if (path && backendOf(file) !== "linux") yield [file, `it names ${path}, which only the Linux backend may`];
  }
}

for (const [file, problem] of problems()) {
  console.error(
    `${file}: ${problem}. Put the operation behind an interface in ${OS}, or see scripts/system-headers.ts.`,
  );
  process.exitCode = 1;
}
