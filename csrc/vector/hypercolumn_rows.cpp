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

// One sample of one keypoint.
struct Reading {
  FeatureMap map;
  Span across, down;
  const float *phase, *spin;  // Each has `widest` cosines, then as many sines.
  int widest;
  float* target;

  template <bool inside>
  CVLEARNEDKP_INLINE void write_channels(int pool, int channels) const {
    CVLEARNEDKP_UNROLL
    for (int c = 0; c < channels; c += kWidth) {
      const auto read = [c](const float* cell) { return load<Channels>(cell + c); };
      const auto steer = [&](Channels v, const float* turn) {
        return steered(v, swap_pairs(v), read(turn), read(turn + widest));
      };
      const Channels value = pooled_sample<inside, Channels>(map, across, down, pool, read);
      store(target + c, steer(steer(value, phase), spin));
    }
  }

  CVLEARNEDKP_INLINE void write(int pool, int channels) const {
    const bool inside = span_inside(across, pool, map.columns) && span_inside(down, pool, map.rows);
    inside ? write_channels<true>(pool, channels) : write_channels<false>(pool, channels);
  }

  // Constants let the compiler unroll the usual samples.
  CVLEARNEDKP_INLINE void write(int pool) const {
    if (pool == 1 && map.channels == 16) return write(1, 16);
    if (pool == 1 && map.channels == 24) return write(1, 24);
    if (pool == 3 && map.channels == 24) return write(3, 24);
    write(pool, map.channels);
  }
};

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

template <bool shifted>
void place_samples(const Pattern& pattern, const float* offsets, Frame frame,
                   Span* __restrict across, Span* __restrict down) {
  const int count = pattern.samples.size();
  const float *xs = pattern.x.data(), *ys = pattern.y.data();
  const float* density = pattern.cells_per_pixel.data();
  const int* pools = pattern.pool.data();
  for (int s = 0; s < count; ++s) {
    const float u = shifted ? xs[s] + offsets[2 * s] : xs[s];
    const float v = shifted ? ys[s] + offsets[2 * s + 1] : ys[s];
    across[s] = span_at(frame.level_x(u, v), density[s], pools[s]);
    down[s] = span_at(frame.level_y(u, v), density[s], pools[s]);
  }
}

}  // namespace

template <Isa isa>
void HypercolumnRows<isa>::gather(const GatherJob& job, const int* keypoints, int listed,
                                  float* phase, Span* spans) {
  const Pattern& pattern = job.pattern;
  const int count = pattern.samples.size(), widest = 2 * pattern.frequencies.size();
  const Sample* samples = pattern.samples.data();
  const int* columns = pattern.column.data();
  const Plane<float>* outputs = job.outputs.data();
  for (int n = 0; n < listed; ++n) {
    const int64_t i = keypoints[n];
    const Frame frame = job.frames.at(i, job.zooms.data());
    fill_phase(pattern.frequencies.data(), widest, cosf(frame.radians), sinf(frame.radians), phase);
    const float* offsets = job.frames.offsets ? job.frames.offsets + 2 * count * i : nullptr;
    const auto place = offsets ? place_samples<true> : place_samples<false>;
    place(pattern, offsets, frame, spans, spans + count);

    const FeatureMap* maps = job.maps.data() + frame.level * pattern.channels.size();
    const float* spin = pattern.spins.data();
    for (int s = 0; s < count; ++s, spin += 2 * widest) {
      const FeatureMap map = maps[samples[s].map].of_image(frame.image);
      float* target = outputs[samples[s].input].row(i) + columns[s];
      const Reading reading{map, spans[s], spans[count + s], phase, spin, widest, target};
      reading.write(samples[s].pool);
    }
  }
}

template struct HypercolumnRows<kCompiledIsa>;

}  // namespace cvlearnedkp
