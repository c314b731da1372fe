# The best recipe that we found for 2,048 rows and chains, which suits a GPU or many cores.
# Give it any time with -t: the schedule stretches to fit. See docs/speed.md.
!obj:mfng.Trainer {
  dataset: !obj:mfng.datasets.MNIST {which_set: train},
  model: !obj:mfng.DBM {layer_sizes: [784, 400, 100], weight_scale: 0.05, hidden_bias: [-3, -2]},
  positive_phase: !obj:mfng.MeanField {steps: 2},
  negative_phase: !obj:mfng.PersistentChains {chains: 2048, steps: 6, marginalize: true},
  direction: !obj:mfng.KroneckerNaturalGradient {damping: 0.1, rank: 48},
  learning_rate: 0.5,
  schedule: !obj:mfng.Linear {warmup: 0.05, power: 1.5},
  rate_multipliers: {W2: 0.2, bias2: 0.3},
  max_kl: 8,
  l2: 2e-5,
  batch_size: 2048,
  time_budget: 240,
  seed: 1,
}
