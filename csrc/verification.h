// Keeps the candidate matches whose neighbours agree on rotation, scale and displacement.
//
// In the manner of AdaLAM (Cavalli et al. 2020), each trusted match that nothing yet explains
// gathers the nearby ones that turn and scale as it does. Where enough of them fit one affine map,
// that map accepts every candidate around them that it predicts. Maps are local and may overlap,
// so no single plane or motion is assumed.
#pragma once

#include <cstdint>
#include <vector>

namespace cvlearnedkp {

struct KeypointFrame {
  float x, y, size, degrees;
};

struct Candidate {
  int32_t a, b;  // Rows of the two images' keypoints.
};

// `candidates` come best first, and the first `trusted` of them may found a map. Returns the
// positions of those accepted, in order; each keypoint is in at most one. Every number in a frame
// must be finite, and every size positive.
std::vector<int32_t> verify_matches(const std::vector<KeypointFrame>& a,
                                    const std::vector<KeypointFrame>& b,
                                    const std::vector<Candidate>& candidates, int trusted);

}  // namespace cvlearnedkp
