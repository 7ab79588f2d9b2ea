"""A spectrogram in decibels, with a periodic Hann window of some length, moved on by hop."""

frames = np.lib.stride_tricks.sliding_window_view(signal, length)[::hop]
window = np.hanning(length + 1)[:-1]
power = np.abs(np.fft.rfft(frames * window)) ** 2
decibels = 10 * np.log10(np.maximum(power, 1e-10))
