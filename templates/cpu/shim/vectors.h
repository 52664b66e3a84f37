// CUDA's vector types but those of unsigned, which most programs use and language.h therefore has.

#define KS_VECTORS(name, T)      \
  struct name##3 { T x, y, z; }; \
  KS_VECTORS_BUT_3(name, T)
KS_VECTORS(char, signed char)
KS_VECTORS(uchar, unsigned char)
KS_VECTORS(short, short)
KS_VECTORS(ushort, unsigned short)
KS_VECTORS(int, int)
KS_VECTORS(long, long)
KS_VECTORS(ulong, unsigned long)
KS_VECTORS(longlong, long long)
KS_VECTORS(ulonglong, unsigned long long)
KS_VECTORS(float, float)
KS_VECTORS(double, double)
