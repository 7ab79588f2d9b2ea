"""Letterbox an image into a grey square, normalise it, and put its channels first."""

height, width, _ = image.shape
scale = side / max(height, width)
new_height, new_width = round(height * scale), round(width * scale)
top, left = (side - new_height) // 2, (side - new_width) // 2

canvas = np.full((side, side, 3), 114, np.float32)
resized = resize_image(image.astype(np.float32), (new_height, new_width))
canvas[top : top + new_height, left : left + new_width] = resized
planes = ((canvas / 255 - mean) / std).transpose(2, 0, 1)
