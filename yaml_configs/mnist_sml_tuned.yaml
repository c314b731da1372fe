# The best plain-gradient recipe that we found, with all of mnist_fast.yaml but the metric.
# Give it any time with -t: the schedule stretches to fit. See docs/speed.md.
!obj:mfng.Trainer {
  dataset: !obj:mfng.datasets.MNIST {which_set: train},
  model: !obj:mfng.DBM {layer_sizes: [784, 400, 100], hidden_bias: [-1.5, -2]},
  positive_phase: !obj:mfng.MeanField {steps: 2},
  negative_phase: !obj:mfng.PersistentChains {chains: 256, steps: 2, marginalize: true},
  direction: !obj:mfng.SML {},
  learning_rate: 0.55,
  schedule: !obj:mfng.Linear {warmup: 0.01},
  rate_multipliers: {W2: 0.38, bias2: 0.38},
  max_kl: 35,
  l2: 2e-5,
  batch_size: 256,
  time_budget: 240,
  seed: 1,
}
