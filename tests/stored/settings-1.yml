%YAML 1.2
---
cvlearnedkpFormat: 1
name: "Feature2D.cvlearnedkp"
nfeatures: 300
model: fast
upright: 1
contrastThreshold: 0.040000000000000001
descriptorType: 5
nOctaveLayers: 3
edgeThreshold: 10.
sigma: 1.6000000000000001
