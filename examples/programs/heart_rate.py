"""The beats in a noisy pulse signal, found as the peaks that a band-pass filter leaves."""

from scipy import signal

# From 36 to 180 beats a minute. Filtering both ways leaves each peak where it was.
sections = signal.butter(3, [0.6, 3.0], btype="bandpass", fs=rate, output="sos")
filtered = signal.sosfiltfilt(sections, pulse)
peaks, _ = signal.find_peaks(filtered, prominence=filtered.std(), distance=rate / 3)
if len(peaks) < 2:
    raise ValueError("The signal has fewer than two beats.")

beats_per_minute = 60 * rate / np.diff(peaks).mean()
filtered, peaks, beats_per_minute
