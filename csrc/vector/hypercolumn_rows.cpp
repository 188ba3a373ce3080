#include "hypercolumns.h"
#include "simd.h"

namespace cvlearnedkp {
namespace {

// Wider vectors would straddle cache lines in maps of 24 channels, and were measured slower.
constexpr int kWidth = kLanes < kChannelStep ? kLanes : kChannelStep;
using Channels = float __attribute__((vector_size(4 * kWidth)));

template <class Vector>
CVLEARNEDKP_INLINE Vector swap_pairs(Vector v) {
  if constexpr (sizeof v == 32) {
    return __builtin_shufflevector(v, v, 1, 0, 3, 2, 5, 4, 7, 6);
  } else {
    return __builtin_shufflevector(v, v, 1, 0, 3, 2);
  }
}

// Fills `phase` as Pattern::spins is filled, for the angle with this cosine and sine.
void fill_phase(const int* frequencies, int widest, float cosine, float sine, float* phase) {
  float cosines[kMaxFrequency + 1] = {1}, sines[kMaxFrequency + 1] = {0};
  for (int k = 1; k <= kMaxFrequency; ++k) {
    cosines[k] = cosines[k - 1] * cosine - sines[k - 1] * sine;
    sines[k] = sines[k - 1] * cosine + cosines[k - 1] * sine;
  }
  for (int c = 0; c < widest; c += 2) {
    phase[c] = phase[c + 1] = cosines[frequencies[c / 2]];
    phase[widest + c] = sines[frequencies[c / 2]];
    phase[widest + c + 1] = -phase[widest + c];
  }
}

// `shifts` holds an (x, y) for each of the run's samples, or is absent.
CVLEARNEDKP_INLINE void place(const Run& run, const float* shifts, Frame frame, FeatureMap map,
                              float density, int pool, RunTaps& __restrict taps) {
  float moved[2 * Run::kLength] = {};
  if (shifts && run.count == Run::kLength) {
    __builtin_memcpy(moved, shifts, sizeof moved);
  } else if (shifts) {
    for (int i = 0; i < 2 * run.count; ++i) moved[i] = shifts[i];
  }
  for (int s = 0; s < Run::kLength; ++s) {
    const float u = run.x[s] + moved[2 * s], v = run.y[s] + moved[2 * s + 1];
    const Span across = span_at(frame.level_x(u, v), density, pool);
    const Span down = span_at(frame.level_y(u, v), density, pool);
    taps.first[0][s] = across.first, taps.fraction[0][s] = across.fraction;
    taps.first[1][s] = down.first, taps.fraction[1][s] = down.fraction;
    CVLEARNEDKP_UNROLL
    for (int j = 0; j < 2; ++j) {
      taps.row[j][s] = clamped(down.first + j, 0, map.rows - 1);
      taps.column[j][s] = clamped(across.first + j, 0, map.columns - 1);
      const float share = span_weight<false>(down, j, 1, map.rows);
      taps.weight[j][0][s] = share * span_weight<false>(across, 0, 1, map.columns);
      taps.weight[j][1][s] = share * span_weight<false>(across, 1, 1, map.columns);
    }
  }
}

// One run of one keypoint.
struct Reading {
  FeatureMap map;
  const RunTaps& taps;
  const float *phase, *spins;  // `widest` cosines and as many sines: once, and for each sample.
  int widest, count;
  float* target;

  CVLEARNEDKP_INLINE const float* cell(int s, int j, int i, int channels) const {
    return map.data + (int64_t{taps.row[j][s]} * map.columns + taps.column[i][s]) * channels;
  }

  // value(c) gives the sample's channels from c on.
  template <class Value>
  CVLEARNEDKP_INLINE void write_sample(int s, int channels, const Value& value) const {
    CVLEARNEDKP_UNROLL
    for (int c = 0; c < channels; c += kWidth) {
      const auto steer = [&](Channels v, const float* turn) {
        return steered(v, swap_pairs(v), load<Channels>(turn + c),
                       load<Channels>(turn + widest + c));
      };
      store(target + s * channels + c, steer(steer(value(c), phase), spins + 2 * widest * s));
    }
  }

  CVLEARNEDKP_INLINE void write_plain(int channels) const {
    for (int s = 0; s < count; ++s) {
      const float* cells[] = {cell(s, 0, 0, channels), cell(s, 0, 1, channels),
                              cell(s, 1, 0, channels), cell(s, 1, 1, channels)};
      const float weights[] = {taps.weight[0][0][s], taps.weight[0][1][s], taps.weight[1][0][s],
                               taps.weight[1][1][s]};
      write_sample(s, channels, [&](int c) __attribute__((always_inline)) {
        const auto tap = [&](int k) { return weights[k] * load<Channels>(cells[k] + c); };
        return tap(0) + tap(1) + tap(2) + tap(3);
      });
    }
  }

  CVLEARNEDKP_INLINE void write_pooled(int pool, int channels) const {
    const FeatureMap known{map.data, map.rows, map.columns, channels};
    for (int s = 0; s < count; ++s) {
      const Span across{taps.first[0][s], taps.fraction[0][s]},
          down{taps.first[1][s], taps.fraction[1][s]};
      const auto write = [&](auto inside) __attribute__((always_inline)) {
        write_sample(s, channels, [&](int c) __attribute__((always_inline)) {
          const auto read = [c](const float* address) { return load<Channels>(address + c); };
          return pooled_sample<inside(), Channels>(known, across, down, pool, read);
        });
      };
      const bool inside =
          span_inside(across, pool, map.columns) && span_inside(down, pool, map.rows);
      inside ? write(std::true_type()) : write(std::false_type());
    }
  }

  // Constants let the compiler unroll the usual runs.
  CVLEARNEDKP_INLINE void write(int pool) const {
    if (pool == 1 && map.channels == 16) return write_plain(16);
    if (pool == 1 && map.channels == 24) return write_plain(24);
    if (pool == 1 && map.channels == 32) return write_plain(32);
    if (pool == 3 && map.channels == 24) return write_pooled(3, 24);
    if (pool == 3 && map.channels == 32) return write_pooled(3, 32);
    pool == 1 ? write_plain(map.channels) : write_pooled(pool, map.channels);
  }
};

// In a map too large for the cache, waiting for cells takes longer than the arithmetic.
CVLEARNEDKP_INLINE void prefetch(FeatureMap map, const RunTaps& taps, int count) {
  if (int64_t{map.rows} * map.columns * map.channels < 384 << 10) return;
  for (int s = 0; s < count; ++s) {
    for (int j = 0; j < 2; ++j) {
      const float* cell =
          map.data + (int64_t{taps.row[j][s]} * map.columns + taps.column[0][s]) * map.channels;
      __builtin_prefetch(cell);
      __builtin_prefetch(cell + map.channels);
    }
  }
}

}  // namespace

template <Isa isa>
void HypercolumnRows<isa>::gather(const GatherJob& job, int64_t i, const Plane<float>* outputs,
                                  int64_t row, float* phase, RunTaps* taps) {
  const Pattern& pattern = job.pattern;
  const int run_count = pattern.runs.size(), widest = 2 * pattern.frequencies.size();
  const int64_t offset_count = 2 * pattern.samples.size();
  const Frame frame = job.frames.at(i, job.zooms.data());
  const FeatureMap* maps = job.maps.data() + frame.level * pattern.channels.size();
  const float* offsets = job.frames.offsets;
  for (int r = 0; r < run_count; ++r) {
    const Run& run = pattern.runs[r];
    const Sample& sample = pattern.samples[run.first];
    const FeatureMap map = maps[sample.map].of_image(frame.image);
    const float* shifts = offsets ? offsets + i * offset_count + 2 * run.first : nullptr;
    place(run, shifts, frame, map, pattern.cells_per_pixel[sample.map], sample.pool, taps[r]);
    prefetch(map, taps[r], run.count);
  }
  fill_phase(pattern.frequencies.data(), widest, frame.cosine, frame.sine, phase);
  for (int r = 0; r < run_count; ++r) {
    const Run& run = pattern.runs[r];
    const Sample& sample = pattern.samples[run.first];
    const float* spins = &pattern.spins[2 * widest * run.first];
    float* target = outputs[sample.input].row(row) + pattern.column[run.first];
    const Reading reading{
        maps[sample.map].of_image(frame.image), taps[r], phase, spins, widest, run.count, target};
    reading.write(sample.pool);
  }
}

template struct HypercolumnRows<kCompiledIsa>;

}  // namespace cvlearnedkp
