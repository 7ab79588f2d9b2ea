"""Detector post-processing: from rows of centre, size and class scores to the final boxes."""

scores, classes = raw[:, 4:].max(axis=1), raw[:, 4:].argmax(axis=1)
sure = scores > min_score
centres, sizes, scores, classes = raw[sure, :2], raw[sure, 2:4], scores[sure], classes[sure]
boxes = np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=1)

# Boxes of different classes are moved apart, so that they never suppress one another.
apart = classes[:, None] * (4 * np.abs(raw[:, :4]).max())
kept = non_max_suppression(boxes + apart, scores, iou_threshold)
boxes, scores, classes = boxes[kept], scores[kept], classes[kept]
