!obj:mfng.Trainer
dataset: !obj:mfng.datasets.File
  path: array_data0.csv
  header: true
  separator: ','
  decimal: .
  key: null
  start: 0
  stop: null
  binarize: null
  columns: [smoker, stage, age]
  drop: []
  transpose: false
  weights: null
  standardize: true
model: !obj:mfng.DBM
  layer_sizes: [3, 2]
  dtype: float32
  weight_scale: [0.577]
  hidden_bias: -1.0
  hidden_offset: null
  visible:
  - !obj:mfng.Layer
    name: binary
    size: 1
    units: !obj:mfng.Bernoulli {}
    visible: true
    lateral: false
  - !obj:mfng.Layer
    name: categorical
    size: 1
    units: !obj:mfng.Categorical
      categories: [3]
    visible: true
    lateral: false
  - !obj:mfng.Layer
    name: real
    size: 1
    units: !obj:mfng.Gaussian {}
    visible: true
    lateral: false
  visible_bias: null
positive_phase: !obj:mfng.MeanField {steps: 5, tolerance: null}
negative_phase: !obj:mfng.PersistentChains {chains: 4, steps: 1, marginalize: true}
direction: !obj:mfng.KroneckerNaturalGradient {damping: 0.15, rank: 32}
learning_rate: 0.3
schedule: !obj:mfng.Linear {end: 0.0, warmup: 0.02, power: 1.0}
rate_multipliers: {}
max_kl: 1.0
momentum: 0.0
l1: 0.001
l2: 0.001
decoupled_penalties: false
clip_min: {}
clip_max: {}
centering: null
centering_rate: 0.01
averaging: null
batch_size: 128
epochs: null
updates: 8
time_budget: null
start_from: null
seed: 0
backend: null
callbacks: []
log_every: null
checkpoint_seconds: 60.0
