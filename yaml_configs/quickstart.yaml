# A 784-400-100 centered DBM on MNIST: mnist_fast.yaml for 45 seconds.
# It ends with the test likelihood and a picture of samples.
!obj:mfng.Trainer {
  dataset: !obj:mfng.datasets.MNIST {which_set: train},
  model: !obj:mfng.DBM {layer_sizes: [784, 400, 100], weight_scale: 0.05, hidden_bias: [-3, -2]},
  positive_phase: !obj:mfng.MeanField {steps: 2},
  negative_phase: !obj:mfng.PersistentChains {chains: 192, steps: 6, marginalize: true},
  direction: !obj:mfng.KroneckerNaturalGradient {damping: 0.12, rank: 40},
  learning_rate: 0.18,
  schedule: !obj:mfng.Linear {warmup: 0.05, power: 1.5},
  rate_multipliers: {W2: 0.1, bias2: 0.3},
  max_kl: 40,
  l2: 2e-5,
  batch_size: 256,
  time_budget: 45,
  seed: 1,
  callbacks: [
    !obj:mfng.Likelihood {
      dataset: !obj:mfng.datasets.MNIST {which_set: test},
      every_epochs: null, chains: 128, max_steps: 8000,
    },
    !obj:mfng.SamplePicture {},
  ],
}
