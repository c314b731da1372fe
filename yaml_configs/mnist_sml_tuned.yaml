# The best plain-gradient recipe that we found, tuned as mnist_fast.yaml was.
# Give it any time with -t: the schedule stretches to fit. See docs/speed.md.
!obj:mfng.Trainer {
  dataset: !obj:mfng.datasets.MNIST {which_set: train},
  model: !obj:mfng.DBM {layer_sizes: [784, 400, 100], hidden_bias: [-1.5, -2]},
  positive_phase: !obj:mfng.MeanField {steps: 2},
  negative_phase: !obj:mfng.PersistentChains {chains: 192, steps: 6, marginalize: true},
  direction: !obj:mfng.SML {},
  learning_rate: 1.1,
  schedule: !obj:mfng.Linear {warmup: 0.05, power: 1.5},
  rate_multipliers: {W2: 0.2, bias2: 0.3},
  l2: 2e-5,
  batch_size: 256,
  time_budget: 240,
  seed: 1,
}
