// Products of 16-bit floats on tensor cores, with mma.sync.
//
// Four neighbouring lanes share a line, which is a row or a column, and each has 8 of its terms in a pack. A
// warp so holds 8 lines in each slot. A sum may be reordered, so any terms will do that both sides agree on.
namespace ks {

// Sums for two slots of columns and one of rows. A lane has its own columns, in rows 2 * (lane % 4) and next.
using Fragment = Pack<float, 4>;

// What a tensor core does, by shuffles, for the dtype that sm_75 has none for.
template <class T>
KS_FN void multiply_by_lanes(Fragment& sums, Pack<T, 4> first, Pack<T, 4> second, Pack<T, 4> row) {
  const auto of_lane = [](Pack<T, 4> own, int lane) {
    return bitcast<Pack<T, 4>>(uint64_t(__shfl_sync(0xffffffff, bitcast<uint64_t>(own), lane)));
  };
  const int lane = threadIdx.x % 32;
#pragma unroll 1
  for (int holder = 0; holder < 4; ++holder) {
    const int of_column = lane / 4 * 4 + holder, of_row = lane % 4 * 8 + holder;
    const Pack<T, 4> columns[2] = {of_lane(first, of_column), of_lane(second, of_column)};
    const Pack<T, 4> rows[2] = {of_lane(row, of_row), of_lane(row, of_row + 4)};
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      sums[i / 4] = fmaf(columns[i / 8][i % 4], rows[i / 4 % 2][i % 4], sums[i / 4]);
    }
  }
}

KS_FN constexpr bool is_half(float16*) { return true; }
KS_FN constexpr bool is_half(bfloat16*) { return false; }

#define KS_MMA(type)                                                                                    \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                                    \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                 \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                      \
      : "r"(upper[0]), "r"(lower[0]), "r"(upper[1]), "r"(lower[1]), "r"(across[0]), "r"(across[1]))

template <class T>
KS_FN void multiply_fragment(Fragment& sums, Pack<T, 4> first, Pack<T, 4> second, Pack<T, 4> row) {
#ifdef __CUDA_ARCH__
  using Pairs = Pack<uint32_t, 2>;
  const Pairs upper = bitcast<Pairs>(first), lower = bitcast<Pairs>(second), across = bitcast<Pairs>(row);
#endif
#if __CUDA_ARCH__ >= 800
  if constexpr (is_half(static_cast<T*>(nullptr))) KS_MMA("f16");
  else KS_MMA("bf16");
#elif defined(__CUDA_ARCH__)
  if constexpr (is_half(static_cast<T*>(nullptr))) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
          "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
          : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
          : "r"(upper[i]), "r"(lower[i]), "r"(across[i]));
    }
  } else {
    multiply_by_lanes(sums, first, second, row);
  }
#else
  const Pack<T, 4> packs[3] = {first, second, row};
  float operands[12];
  for (int i = 0; i < 12; ++i) operands[i] = packs[i / 4].elements[i % 4];
  ks_cpu_multiply(sums.elements, operands);
#endif
}

// A warp's sums for `Columns` slots of columns and `Rows` slots of rows.
template <int Columns, int Rows>
struct ProductTile {
  Fragment sums[(Columns + 1) / 2][Rows] = {};

  template <class T>
  KS_FN void add(const Pack<T, 8> (&columns)[Columns], const Pack<T, 8> (&rows)[Rows]) {
    using Halves = Pack<Pack<T, 4>, 2>;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int column = 0; column < Columns; column += 2) {
        const Halves first = bitcast<Halves>(columns[column]);
        const Halves second = Columns > 1 ? bitcast<Halves>(columns[(column + 1) % Columns]) : Halves{};
#pragma unroll
        for (int row = 0; row < Rows; ++row) {
          const Halves across = bitcast<Halves>(rows[row]);
          multiply_fragment(sums[column / 2][row], first[half], second[half], across[half]);
        }
      }
    }
  }

  // Into rows of `Pitch` in shared memory. With `AreAdjacent`, a lane's slots are neighbouring columns.
  template <int Pitch, bool AreAdjacent>
  KS_FN void put(float* corner) const {
    const int line = threadIdx.x % 32 / 4;
    float* own = corner + threadIdx.x % 4 * 2 * Pitch + line * (AreAdjacent ? Columns : 1);
#pragma unroll
    for (int column = 0; column < Columns; ++column) {
#pragma unroll
      for (int row = 0; row < 2 * Rows; ++row) {
        own[(row / 2 * 8 + row % 2) * Pitch + column * (AreAdjacent ? 1 : 8)] =
            sums[column / 2][row / 2][column % 2 * 2 + row % 2];
      }
    }
  }

  // Only the 8 rows from `first` on. An index that is not a constant would move the sums out of registers.
  template <int Pitch>
  KS_FN void put_slot(float* corner, int first) const {
#pragma unroll
    for (int slot = 0; slot < Rows; ++slot) {
      ProductTile<Columns, 1> part;
#pragma unroll
      for (int pair = 0; pair < (Columns + 1) / 2; ++pair) part.sums[pair][0] = sums[pair][slot];
      if (first == slot * 8) part.template put<Pitch, false>(corner);
    }
  }
};

// One step of a block's rows, in shared memory. The lanes' packs lie side by side, so no two share a bank.
template <class T, int Rows>
struct StagedRows {
  Pack<T, 8> packs[Rows][32];

  // Each warp fills one slot.
  KS_FN void put(const Pack<T, 8> (&own)[1]) { packs[threadIdx.x / 32][threadIdx.x % 32] = own[0]; }

  KS_FN void get(Pack<T, 8> (&rows)[Rows]) const {
#pragma unroll
    for (int slot = 0; slot < Rows; ++slot) rows[slot] = packs[slot][threadIdx.x % 32];
  }
};

// One step of a lane's columns, in registers. As 16-bit values they would be taken apart between two stages.
template <class T, int Columns>
struct StagedColumns {
  Pack<uint32_t, 4> words[Columns];

  KS_FN void put(const Pack<T, 8> (&columns)[Columns]) {
#pragma unroll
    for (int slot = 0; slot < Columns; ++slot) words[slot] = bitcast<Pack<uint32_t, 4>>(columns[slot]);
  }

  KS_FN void get(Pack<T, 8> (&columns)[Columns]) const {
#pragma unroll
    for (int slot = 0; slot < Columns; ++slot) columns[slot] = bitcast<Pack<T, 8>>(words[slot]);
  }
};

// Each row's sum of products of two values of its own. As the diagonal of a tile it would take a fragment for
// each slot, since an inf in one of two that shared it would meet the other's zeros, and those would spill.
template <int Rows>
struct RowProducts {
  float sums[Rows] = {};

  template <class T>
  KS_FN void add(const Pack<T, 8> (&first)[Rows], const Pack<T, 8> (&second)[Rows]) {
#pragma unroll
    for (int slot = 0; slot < Rows; ++slot) {
#pragma unroll
      for (int v = 0; v < 8; ++v) {
        sums[slot] = fmaf(widen(first[slot], v), widen(second[slot], v), sums[slot]);
      }
    }
  }

  KS_FN void put(float* rows) const {
#pragma unroll
    for (int slot = 0; slot < Rows; ++slot) {
      const float pair = sums[slot] + __shfl_xor_sync(0xffffffff, sums[slot], 1);
      const float total = pair + __shfl_xor_sync(0xffffffff, pair, 2);
      if (threadIdx.x % 4 == 0) rows[slot * 8 + threadIdx.x % 32 / 4] = total;
    }
  }
};

}  // namespace ks
