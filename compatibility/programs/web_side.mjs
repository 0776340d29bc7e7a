// Run by Node: `ENVIRONMENT FILE JOB RESULT` saves the boxes that the manual's client finds in each image of the job.
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { detect } from "../../docs/devices/detect.mjs";

const [environment, file, job, result] = process.argv.slice(2);
const ort = createRequire(join(environment, "package.json"))("onnxruntime-web");
const session = await ort.InferenceSession.create(readFileSync(file), { executionProviders: ["wasm"] });
const { images, settings } = JSON.parse(readFileSync(job));
const found = [];
for (const { data, width, height } of images) {
  const boxes = await detect(ort, session, { data: Buffer.from(data, "base64"), width, height }, settings);
  found.push(boxes.map(({ box, score, classId }) => [...box, score, classId]));
}
writeFileSync(result, JSON.stringify(found));
