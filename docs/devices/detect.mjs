// Finds objects with a target=yolov8 file in onnxruntime-web. It follows input.md, and browser.md shows its use.

/** `image` is an ImageData. Gives { box: [x1, y1, x2, y2], score, classId } for each object, best first. */
export async function detect(ort, session, image, settings) {
  const { height, width, resize, iou, confidence = 0.25, maxDetections = 300 } = settings;
  const place = placement(image, height, width, resize);
  const planes = canvas(shrunk(image, place.height, place.width), place, height, width);
  const { output0 } = await session.run({ images: new ort.Tensor("float32", planes, [1, 3, height, width]) });
  return merged(candidates(output0, confidence), iou, maxDetections)
    .map((found) => ({ ...found, box: inImage(found.box, place, image) }))
    .filter(({ box }) => area(box) > 0);
}

function placement(image, height, width, resize) {
  if (resize === "stretch") return { height, width, top: 0, left: 0 };
  const ratio = Math.min(height / image.height, width / image.width);
  const [rows, columns] = [image.height, image.width].map((side) => Math.max(1, roundToEven(side * ratio)));
  return { height: rows, width: columns, top: (height - rows) >> 1, left: (width - columns) >> 1 };
}

function shrunk(image, height, width) {
  while (image.height >= 2 * height && image.width >= 2 * width) {
    image = bilinear(image, image.height >> 1, image.width >> 1);
  }
  return bilinear(image, height, width);
}

function bilinear(image, height, width) {
  const data = new Uint8Array(height * width * 4);
  const columns = neighbours(image.width, width);
  const at = (y, x, channel) => image.data[(y * image.width + x) * 4 + channel];
  neighbours(image.height, height).forEach(([above, below, down], y) => {
    columns.forEach(([left, right, across], x) => {
      for (let channel = 0; channel < 3; channel++) {
        const upper = mix(at(above, left, channel), at(above, right, channel), across);
        const lower = mix(at(below, left, channel), at(below, right, channel), across);
        data[(y * width + x) * 4 + channel] = Math.round(mix(upper, lower, down));
      }
    });
  });
  return { data, height, width };
}

/** For each new pixel, the two old ones that it lies between, and the second one's share. */
function neighbours(old, size) {
  return Array.from({ length: size }, (_, index) => {
    const position = clamp(((index + 0.5) * old) / size - 0.5, old - 1);
    const before = Math.floor(position);
    return [before, Math.min(before + 1, old - 1), position - before];
  });
}

function canvas(content, { top, left }, height, width) {
  const planes = new Float32Array(3 * height * width).fill(114 / 255);
  for (let channel = 0; channel < 3; channel++) {
    for (let y = 0; y < content.height; y++) {
      for (let x = 0; x < content.width; x++) {
        const level = content.data[(y * content.width + x) * 4 + channel];
        planes[(channel * height + top + y) * width + left + x] = level / 255;
      }
    }
  }
  return planes;
}

function candidates({ data, dims: [, rows, count] }, confidence) {
  const found = [];
  for (let classId = 0; classId < rows - 4; classId++) {
    for (let index = 0; index < count; index++) {
      const score = data[(4 + classId) * count + index];
      if (score < confidence) continue;
      const [x, y, width, height] = [0, 1, 2, 3].map((row) => data[row * count + index]);
      found.push({ box: [x - width / 2, y - height / 2, x + width / 2, y + height / 2], score, classId });
    }
  }
  return found.filter(({ box }) => area(box) > 0);
}

function merged(found, iou, maxDetections) {
  const kept = [];
  for (const each of found.sort((a, b) => b.score - a.score)) {
    if (kept.length === maxDetections) break;
    if (!kept.some(({ box, classId }) => classId === each.classId && overlap(box, each.box) > iou)) kept.push(each);
  }
  return kept;
}

function inImage([x1, y1, x2, y2], place, image) {
  const across = (x) => clamp(((x - place.left) * image.width) / place.width, image.width);
  const down = (y) => clamp(((y - place.top) * image.height) / place.height, image.height);
  return [across(x1), down(y1), across(x2), down(y2)];
}

function overlap(a, b) {
  const shared = area([Math.max(a[0], b[0]), Math.max(a[1], b[1]), Math.min(a[2], b[2]), Math.min(a[3], b[3])]);
  return shared / (area(a) + area(b) - shared);
}

const area = ([x1, y1, x2, y2]) => Math.max(0, x2 - x1) * Math.max(0, y2 - y1);
const clamp = (value, highest) => Math.min(Math.max(value, 0), highest);
const mix = (first, second, share) => first * (1 - share) + second * share;
const roundToEven = (value) => (value % 1 === 0.5 ? 2 * Math.round(value / 2) : Math.round(value));
