# A 784-400-100 centered DBM on MNIST, by the plain gradient, which compiles fastest.
# It ends with the test likelihood and a picture of samples.
!obj:mfng.Trainer {
  dataset: !obj:mfng.datasets.MNIST {which_set: train},
  model: !obj:mfng.DBM {layer_sizes: [784, 400, 100], hidden_bias: -2},
  positive_phase: !obj:mfng.MeanField {steps: 3},
  negative_phase: !obj:mfng.PersistentChains {chains: 128, steps: 3},
  direction: !obj:mfng.SML {},
  learning_rate: 0.2,
  rate_multipliers: {W2: 0.2},
  batch_size: 128,
  time_budget: 45,
  seed: 1,
  callbacks: [
    !obj:mfng.Likelihood {
      dataset: !obj:mfng.datasets.MNIST {which_set: test},
      every_epochs: null, steps: 5000, max_steps: 5000,
    },
    !obj:mfng.SamplePicture {},
  ],
}
