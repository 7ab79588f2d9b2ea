// Colours for values: blue above zero, orange below, and marks for what is not finite.

export const darkScheme = matchMedia("(prefers-color-scheme: dark)");

// From the most negative value, through zero, to the most positive.
const RAMPS = {
  light: [
    [150, 58, 8],
    [242, 163, 94],
    [240, 243, 247],
    [112, 174, 228],
    [18, 58, 140],
  ],
  dark: [
    [255, 205, 150],
    [190, 98, 30],
    [32, 38, 50],
    [46, 112, 200],
    [178, 220, 255],
  ],
};

const LINES = {
  light: ["#1f5cc4", "#d9730d", "#12877c", "#5b6478", "#8a5300", "#38a3e0", "#8a9a12", "#111"],
  dark: ["#7db3ff", "#f2a35e", "#4fd1c5", "#9ba5b9", "#c99a5b", "#3f7fe0", "#c9d95b", "#fff"],
};

export const lineColors = () => LINES[darkScheme.matches ? "dark" : "light"];

export const MARKS = {
  nan: { label: "NaN", glyph: "×", color: [214, 20, 140] },
  positiveInfinity: { label: "Infinity", glyph: "+", color: [0, 125, 65] },
  negativeInfinity: { label: "-Infinity", glyph: "−", color: [125, 60, 230] },
};

export function markOf(value) {
  if (value !== value) return MARKS.nan;
  if (value === Infinity) return MARKS.positiveInfinity;
  return value === -Infinity ? MARKS.negativeInfinity : null;
}

export const cssColor = (color) => `rgb(${color.join(" ")})`;

/** Black or white, whichever reads better on a colour. */
export function inkOn(color) {
  const [red, green, blue] = color.map((level) => (level / 255) ** 2.2);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.185 ? "#000" : "#fff";
}

function rampColor(ramp, level) {
  const position = Math.max(0, Math.min((level + 1) / 2, 1)) * (ramp.length - 1);
  const stop = Math.min(Math.floor(position), ramp.length - 2);
  const share = position - stop;
  return ramp[stop].map((from, channel) =>
    Math.round(from + share * (ramp[stop + 1][channel] - from)),
  );
}

/** A function from a finite value to its level on the ramp, between -1 and 1. */
function leveler(min, max) {
  if (min === max) return () => Math.sign(Number(min)) / 2;
  if (min < 0 && max > 0) {
    const reach = Math.max(-Number(min), Number(max));
    return (value) => Number(value) / reach;
  }
  // Subtracting first keeps 64-bit integers apart that are one and the same as floats.
  return (value) => Number(value - min) / Number(max - min) - (min < 0 ? 1 : 0);
}

/** One scale serves a whole tensor, so that its slices can be compared. */
export function colorScale({ min, max }) {
  const ramp = RAMPS[darkScheme.matches ? "dark" : "light"];
  const levelOf = leveler(min, max);
  const [low, high] = [levelOf(min), levelOf(max)];
  return {
    colorOf: (value) => markOf(value)?.color ?? rampColor(ramp, levelOf(value)),
    gradient() {
      const levels = Array.from({ length: 33 }, (_, step) => low + ((high - low) * step) / 32);
      return `linear-gradient(to right, ${levels.map((level) => cssColor(rampColor(ramp, level)))})`;
    },
  };
}
