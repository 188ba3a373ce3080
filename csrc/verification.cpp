#include "verification.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <optional>

#include "host_device.h"

namespace cvlearnedkp {
namespace {

// Gathering the allies of a hub. Keypoints' own frames are rough, so these are generous.
constexpr float kReach = 0.2f;        // Of the side of the area that the keypoints cover.
constexpr int kEnoughAllies = 20;     // With this many, the search does not widen.
constexpr float kApart = 6;           // Pixels. Nearer keypoints are one witness.
constexpr float kTurnCosine = 0.75f;  // Between two rotations.
constexpr float kZoomRatio = 2.1f;    // Between two zooms: more than one pyramid step.
constexpr float kDrift = 0.7f;        // Of the displacement that the frames predict.

// Fitting a map to them.
constexpr int kHypotheses = 24;
constexpr int kLeastInliers = 8;
constexpr float kLeastShare = 0.3f;  // Of the allies.
constexpr float kMostTilt = 5;
constexpr float kNoise = 1.8f;  // Pixels of error allowed in a keypoint of size 6.
constexpr float kBend = 0.01f;  // More, for each pixel from the hub: surfaces are not flat.

// Accepting candidates by the map.
constexpr float kAcceptCosine = 0.6f;
constexpr float kExplained = 0.5f;  // Of its radius. Matches nearer than this found no other map.

struct Vec {
  float x, y;

  Vec operator-(Vec other) const { return {x - other.x, y - other.y}; }
  Vec operator+(Vec other) const { return {x + other.x, y + other.y}; }
  Vec operator*(float factor) const { return {x * factor, y * factor}; }
  float dot(Vec other) const { return x * other.x + y * other.y; }
  float cross(Vec other) const { return x * other.y - y * other.x; }
  float squared() const { return dot(*this); }
  Vec turned(Vec by) const { return {x * by.x - y * by.y, x * by.y + y * by.x}; }
};

struct Match {
  Vec a, b;
  Vec turn;     // The cosine and sine of the rotation from a to b.
  float zoom;   // The ratio of sizes.
  float noise;  // Pixels by which the keypoints' positions may be off.
  int position;
};

struct Affine {
  Vec from, to, row_x, row_y;

  Vec operator()(Vec a) const { return to + Vec{row_x.dot(a - from), row_y.dot(a - from)}; }
  float determinant() const { return row_x.cross(row_y); }
  Vec rotation() const {
    const Vec sum{row_x.x + row_y.y, row_y.x - row_x.y};
    return sum * (1 / std::sqrt(sum.squared()));
  }
  bool plausible() const {
    return row_x.squared() + row_y.squared() < (kMostTilt + 1 / kMostTilt) * determinant();
  }
};

// The least-squares map through at least three matches. If they lie on a line it is not plausible.
Affine fit(const Match* const* matches, int count) {
  Affine map{};
  for (int i = 0; i < count; ++i) {
    map.from = map.from + matches[i]->a * (1.0f / count);
    map.to = map.to + matches[i]->b * (1.0f / count);
  }
  Vec moment_x{}, moment_y{}, with_x{}, with_y{};
  for (int i = 0; i < count; ++i) {
    const Vec a = matches[i]->a - map.from, b = matches[i]->b - map.to;
    moment_x = moment_x + a * a.x;
    moment_y = moment_y + a * a.y;
    with_x = with_x + a * b.x;
    with_y = with_y + a * b.y;
  }
  const float inverse = 1 / moment_x.cross(moment_y);
  map.row_x = Vec{with_x.cross(moment_y), moment_x.cross(with_x)} * inverse;
  map.row_y = Vec{with_y.cross(moment_y), moment_x.cross(with_y)} * inverse;
  return map;
}

bool similar_zoom(float first, float second) {
  return (first < kZoomRatio * second) & (second < kZoomRatio * first);
}

struct Box {
  Vec low, size;
};

// Matches bucketed by their place in the first image, so that a neighbourhood is a few short runs.
class MatchGrid {
 public:
  MatchGrid(const Match* matches, int count, Box box)
      : low_(box.low), density_{kCells / box.size.x, kCells / box.size.y}, matches_(count) {
    const auto cell = [&](const Match& match) {
      return row(match.a.y) * kCells + column(match.a.x);
    };
    for (int i = 0; i < count; ++i) ++starts_[cell(matches[i]) + 1];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    auto next = starts_;
    for (int i = 0; i < count; ++i) matches_[next[cell(matches[i])]++] = matches[i];
  }

  // Visits at least the matches within `radius` of `centre`.
  template <class Visit>
  void visit_near(Vec centre, float radius, const Visit& visit) const {
    const int left = column(centre.x - radius), right = column(centre.x + radius);
    for (int y = row(centre.y - radius); y <= row(centre.y + radius); ++y) {
      const int end = starts_[y * kCells + right + 1];
      for (int i = starts_[y * kCells + left]; i < end; ++i) visit(matches_[i]);
    }
  }

 private:
  static constexpr int kCells = 24;

  int column(float x) const { return clamped<float>((x - low_.x) * density_.x, 0, kCells - 1); }
  int row(float y) const { return clamped<float>((y - low_.y) * density_.y, 0, kCells - 1); }

  Vec low_, density_;
  std::array<int, kCells * kCells + 1> starts_{};
  std::vector<Match> matches_;
};

// The trusted matches near `hub` that move roughly as it does.
std::vector<const Match*> find_allies(const Match& hub, const MatchGrid& trusted, float reach) {
  constexpr int kRoom = 96;
  const Match* found[kRoom + 1];
  int count = 0;
  // Widen the search only while it finds few, so that the map stays as local as it can be.
  for (float radius : {reach / 4, reach / 2, reach}) {
    count = 0;
    trusted.visit_near(hub.a, radius, [&](const Match& other) {
      const Vec step = other.a - hub.a;
      const Vec expected = step.turned(hub.turn + other.turn) * ((hub.zoom + other.zoom) / 4);
      found[count] = &other;
      count += (count < kRoom) & (step.squared() < radius * radius) &
               (step.squared() > kApart * kApart) & (hub.turn.dot(other.turn) > kTurnCosine) &
               similar_zoom(hub.zoom, other.zoom) &
               ((other.b - hub.b - expected).squared() < kDrift * kDrift * expected.squared());
    });
    if (count >= kEnoughAllies) break;
  }
  // One corner found on several pyramid levels is one witness. The grid lists such twins together.
  std::vector<const Match*> allies;
  if (count + 1 < kLeastInliers) return allies;
  allies.reserve(count);
  for (int i = 0; i < count; ++i) {
    bool twin = false;
    for (int j = std::max(0, i - 12); j < i; ++j) {
      twin |= (found[j]->a - found[i]->a).squared() < kApart * kApart;
    }
    if (!twin) allies.push_back(found[i]);
  }
  return allies;
}

bool predicts(const Affine& map, const Match& match, Vec hub) {
  const float bend = kBend * kBend * map.determinant() * (match.a - hub).squared();
  return (map(match.a) - match.b).squared() < match.noise * match.noise + bend;
}

struct Patch {
  Affine map;
  float radius;  // Around the hub, within which the map is believed.
};

std::optional<Patch> fit_patch(const Match& hub, const std::vector<const Match*>& allies) {
  const int count = allies.size();
  const float needed = std::max<float>(kLeastInliers, kLeastShare * count);
  if (count + 1 < needed) return std::nullopt;
  std::vector<const Match*> best, inliers;
  const auto try_map = [&](const Affine& map) {
    if (!map.plausible()) return;
    inliers.assign(count + 1, &hub);
    size_t found = 1;
    for (const Match* ally : allies) {
      inliers[found] = ally;
      found += predicts(map, *ally, hub.a);
    }
    inliers.resize(found);
    if (found > best.size()) best.swap(inliers);
  };
  // A fixed sequence that spreads over all pairs keeps the result the same on every run.
  for (int i = 1; i <= kHypotheses && best.size() < 0.8f * count; ++i) {
    const Match* triple[] = {&hub, allies[(i * 49471 & 0xffff) * count >> 16],
                             allies[(i * 37345 & 0xffff) * count >> 16]};
    try_map(fit(triple, 3));
  }
  if (best.size() < 4) return std::nullopt;
  for (int round = 0; round < 2; ++round) try_map(fit(best.data(), best.size()));
  const Affine map = fit(best.data(), best.size());
  if (best.size() < needed || !map.plausible()) return std::nullopt;
  float furthest = 0;
  for (const Match* inlier : best) furthest = std::max(furthest, (inlier->a - hub.a).squared());
  return Patch{map, std::sqrt(furthest) + 1};
}

Box bounds(const std::vector<KeypointFrame>& frames) {
  Vec low{INFINITY, INFINITY}, high{-INFINITY, -INFINITY};
  for (const KeypointFrame& frame : frames) {
    low = {std::min(low.x, frame.x), std::min(low.y, frame.y)};
    high = {std::max(high.x, frame.x), std::max(high.y, frame.y)};
  }
  return {low, high - low + Vec{1, 1}};
}

float reach_in(Box box) { return std::max(60.0f, kReach * std::sqrt(box.size.x * box.size.y)); }

std::vector<Match> describe(const std::vector<KeypointFrame>& a,
                            const std::vector<KeypointFrame>& b,
                            const std::vector<Candidate>& candidates) {
  std::vector<Match> matches;
  matches.reserve(candidates.size());
  for (const Candidate& candidate : candidates) {
    const KeypointFrame &p = a[candidate.a], &q = b[candidate.b];
    const float radians = (q.degrees - p.degrees) * static_cast<float>(M_PI / 180);
    matches.push_back({{p.x, p.y},
                       {q.x, q.y},
                       {std::cos(radians), std::sin(radians)},
                       q.size / p.size,
                       kNoise * std::sqrt(std::sqrt(q.size / 6)),
                       static_cast<int>(matches.size())});
  }
  return matches;
}

}  // namespace

std::vector<int32_t> verify_matches(const std::vector<KeypointFrame>& a,
                                    const std::vector<KeypointFrame>& b,
                                    const std::vector<Candidate>& candidates, int trusted) {
  const std::vector<Match> matches = describe(a, b, candidates);
  const Box box = bounds(a);
  const MatchGrid all(matches.data(), matches.size(), box), founders(matches.data(), trusted, box);
  const float reach_a = reach_in(box), reach_b = reach_in(bounds(b));

  std::vector<int> accepted(matches.size()), explained(matches.size());
  for (int position = 0; position < trusted; ++position) {
    if (explained[position]) continue;
    const Match& hub = matches[position];
    const auto patch =
        fit_patch(hub, find_allies(hub, founders, std::min(reach_a, reach_b / hub.zoom)));
    if (!patch) continue;
    const Affine map = patch->map;
    const Vec turn = map.rotation();
    const float zoom = std::sqrt(map.determinant()), outer = patch->radius * patch->radius;
    all.visit_near(hub.a, patch->radius, [&](const Match& match) {
      const float away = (match.a - hub.a).squared();
      const bool fits = (away < outer) & predicts(map, match, hub.a) &
                        (turn.dot(match.turn) > kAcceptCosine) & similar_zoom(zoom, match.zoom);
      accepted[match.position] |= fits;
      explained[match.position] |= fits & (away < kExplained * kExplained * outer);
    });
  }

  std::vector<char> used_a(a.size()), used_b(b.size());
  std::vector<int32_t> kept;
  for (size_t position = 0; position < candidates.size(); ++position) {
    const Candidate& candidate = candidates[position];
    if (!accepted[position] || used_a[candidate.a] || used_b[candidate.b]) continue;
    used_a[candidate.a] = used_b[candidate.b] = true;
    kept.push_back(position);
  }
  return kept;
}

}  // namespace cvlearnedkp
