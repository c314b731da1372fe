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
  columns: null
  drop: []
  transpose: false
  weights: null
  standardize: true
  categories:
    2: [low, mid, high]
  blank_is_no: []
  axis: null
model: !obj:mfng.DBM
  layer_sizes: [3, 2]
  dtype: float32
  weight_scale: 0.01
  hidden_bias: -1.0
  hidden_offset: null
  visible:
  - !obj:mfng.Layer
    name: binary
    size: 1
    units: !obj:mfng.Bernoulli {}
    visible: false
    lateral: false
  - !obj:mfng.Layer
    name: categorical
    size: 1
    units: !obj:mfng.Categorical {categories: 3}
    visible: false
    lateral: false
  - !obj:mfng.Layer
    name: real
    size: 1
    units: !obj:mfng.Gaussian {}
    visible: false
    lateral: false
  visible_bias: null
positive_phase: !obj:mfng.MeanField {steps: 5, tolerance: null}
negative_phase: !obj:mfng.PersistentChains {chains: 4, steps: 1, marginalize: false}
direction: !obj:mfng.KroneckerNaturalGradient {damping: 0.3, rank: 32}
learning_rate: 0.05
schedule: !obj:mfng.Linear {end: 0.0, warmup: 0.0, power: 1.0}
rate_multipliers: {}
max_kl: null
momentum: 0.0
l1: 0.0
l2: 0.0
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
update_rules: []
