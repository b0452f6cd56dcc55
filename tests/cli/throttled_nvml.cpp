// Stands in for NVIDIA's management library on a GPU that is always at its power cap.

extern "C" {

int nvmlInit_v2() { return 0; }

int nvmlDeviceGetHandleByUUID(const char* uuid, const void** gpu) {
  *gpu = uuid;
  return 0;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(void* /*gpu*/, unsigned long long* reasons) {
  *reasons = 0x4;
  return 0;
}
}
