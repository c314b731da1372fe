!obj:mfng.Trainer
dataset: !obj:mfng.datasets.File
  path: ../rows.csv
  header: null
  separator: null
  decimal: null
  key: null
  start: 0
  stop: null
  binarize: null
  columns: null
  drop: []
  transpose: false
  weights: null
  standardize: false
  categories: null
  blank_is_no: []
  axis: null
  bins:
    age: [40.25, 44.05, 45.65, 49.15, 52.35, 56.55, 59.35, 62.65]
model: !obj:mfng.TableMachine
  visible:
  - !obj:mfng.Layer
    name: binary
    size: 1
    units: !obj:mfng.Bernoulli {}
    visible: true
    lateral: false
    given: false
  - !obj:mfng.Layer
    name: categorical
    size: 2
    units: !obj:mfng.Categorical
      categories: [3, 9]
      packed: false
      one_hot: null
    visible: true
    lateral: false
    given: false
  hidden: [2]
  couplings: false
  features:
    categorical: !pkl: "array0.npy"
  dtype: float32
  weight_scale: 0.577
positive_phase: !obj:mfng.MeanField {steps: 5, tolerance: null}
negative_phase: !obj:mfng.PersistentChains {chains: 256, steps: 2, marginalize: true}
direction: !obj:mfng.KroneckerNaturalGradient {damping: 0.06, rank: 32}
learning_rate: 0.15
schedule: !obj:mfng.Linear {end: 0.0, warmup: 0.02, power: 1.0}
rate_multipliers: {}
max_kl: 1.0
momentum: 0.0
l1: 0.025
l2: 0.005
decoupled_penalties: false
clip_min: {}
clip_max: {}
centering: null
centering_rate: 0.01
averaging: null
batch_size: 256
epochs: null
updates: 40
time_budget: null
start_from: null
seed: 0
backend: null
callbacks: []
log_every: null
checkpoint_seconds: 60.0
update_rules: []
