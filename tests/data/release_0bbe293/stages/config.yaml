- !obj:mfng.Trainer
  dataset: &id001 !obj:mfng.datasets.File
    path: rows.npy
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
  model: &id002 !obj:mfng.DBM
    layer_sizes: [4, 3]
    dtype: float64
    weight_scale: 0.3
    hidden_bias: -1.0
    hidden_offset: null
    visible: null
    visible_bias: null
  positive_phase: !obj:mfng.MeanField {steps: 5, tolerance: null}
  negative_phase: !obj:mfng.PersistentChains {chains: 128, steps: 3, marginalize: true}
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
  updates: 3
  time_budget: null
  start_from: null
  seed: 0
  backend: null
  callbacks: []
  log_every: null
  checkpoint_seconds: 60.0
- !obj:mfng.Trainer
  dataset: *id001
  model: !obj:mfng.DBM
    layer_sizes: [4, 3]
    dtype: float64
    weight_scale: 0.01
    hidden_bias: -1.0
    hidden_offset: null
    visible: null
    visible_bias: null
  positive_phase: !obj:mfng.Gibbs {steps: 5}
  negative_phase: !obj:mfng.ParallelTempering {chains: 4, steps: 1, temperatures: 3, min_beta: 0.0}
  direction: !obj:mfng.NaturalGradient
    damping: 0.1
    solver: !obj:mfng.CG {rtol: 1.0e-05, max_iterations: 3, jacobi: false}
    warm_start: true
    marginalize: false
  learning_rate: 0.05
  schedule: !obj:mfng.Linear {end: 0.0, warmup: 0.0, power: 1.0}
  rate_multipliers: {bias1: 2.0}
  max_kl: 0.01
  momentum: 0.5
  l1: 0.01
  l2: 0.01
  decoupled_penalties: false
  clip_min: {}
  clip_max: {W1: 0.3}
  centering: null
  centering_rate: 0.01
  averaging: 3.0
  batch_size: 8
  epochs: null
  updates: 8
  time_budget: null
  start_from: *id002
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
    patience: 99
    min_gain: 0.0
  log_every: null
  checkpoint_seconds: 60.0
