/* As much of libcuda.so.1 and libnccl.so.2 as `doctor` and the census ask for. */

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int setting(const char* name, int usual) {
  const char* value = getenv(name);
  return value == NULL ? usual : atoi(value);
}

static int answer(int* place, int value) {
  *place = value;
  return 0;
}

int cuInit(unsigned flags) {
  while (setting("FAKE_HANGS", 0)) pause();
  if (setting("FAKE_CRASHES", 0)) raise(SIGSEGV);
  return setting("FAKE_ERROR", 0);
}

int cuDriverGetVersion(int* version) {
  return setting("FAKE_STUB", 0) ? 34 : answer(version, setting("FAKE_VERSION", 99000));
}

int cuDeviceGetCount(int* count) { return answer(count, setting("FAKE_GPUS", 1)); }
int cuDeviceGet(int* device, int ordinal) { return answer(device, ordinal); }

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  enum { COMPUTE_CAPABILITY_MAJOR = 75 };
  return answer(value, attribute == COMPUTE_CAPABILITY_MAJOR ? setting("FAKE_MAJOR", 9) : 0);
}

int cuDeviceGetUuid_v2(char* uuid, int device) {
  memset(uuid, device, 16);
  return 0;
}

int cuDeviceGetName(char* name, int bytes, int device) {
  strncpy(name, "Fake", bytes);
  return 0;
}

int ncclGetVersion(int* code) { return answer(code, 29901); }
