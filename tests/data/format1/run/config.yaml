!obj:mfng.Trainer
dataset: &id001 !obj:mfng.datasets.Array
  data: !pkl: "array0.npy"
  start: 0
  stop: null
  binarize: null
model: !obj:mfng.DBM
  layer_sizes: [4, 3, 2]
  dtype: float32
  weight_scale: 0.5
  hidden_bias: -1.0
  hidden_offset: null
  visible: null
  visible_bias: null
positive_phase: !obj:mfng.MeanField {steps: 5, tolerance: null}
negative_phase: !obj:mfng.PersistentChains {chains: 4, steps: 1}
direction: !obj:mfng.NaturalGradient
  damping: 0.1
  solver: !obj:mfng.MinRes {rtol: 1.0e-05, max_iterations: 100, jacobi: false}
  warm_start: true
  marginalize: false
learning_rate: 0.05
schedule: !obj:mfng.Linear {end: 0.0, warmup: 0.0}
rate_multipliers: {}
momentum: 0.5
l1: 0.0
l2: 0.0
decoupled_penalties: false
clip_min: {}
clip_max: {}
centering: null
centering_rate: 0.01
averaging: 10.0
batch_size: 5
epochs: null
updates: 8
time_budget: null
start_from: null
seed: 0
backend: null
callbacks:
- !obj:mfng.EarlyStopping
  dataset: *id001
  name: valid
  every_epochs: 1.0
  every_updates: null
  rows: 10000
  chains: 64
  steps: 2000
  max_steps: 8000
  patience: 5
  min_gain: 0.0
log_every: null
checkpoint_seconds: 60.0
