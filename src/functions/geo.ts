import { shown, toNumber } from "../data/convert.ts";
import { rejectRow } from "../data/errors.ts";
import { BOOL, FLOAT } from "../data/types.ts";
import { isNested, type Value } from "../data/value.ts";
import type { ScalarFunction } from "./definition.ts";

function pointOf(value: Value): number[] {
  const parts = isNested(value) ? [...value.values()] : [];
  return parts.length === 2 ? parts.map((part) => Number(toNumber(part))) : rejectRow(`${shown(value)} is not a point`);
}

/** A ray from a point inside crosses the outline an odd number of times. */
function encloses(outline: readonly Value[], [x, y]: readonly number[]): boolean {
  const corners = outline.map(pointOf);
  const crossed = corners.filter(([x1, y1], i) => {
    const [x2, y2] = corners[(i + 1) % corners.length];
    return y1 > y !== y2 > y && x < x1 + ((y - y1) * (x2 - x1)) / (y2 - y1);
  });
  return crossed.length % 2 === 1;
}

const EQUATOR_RADIUS_METRES = 6_378_137;
const FLATTENING = 1 / 298.257223563;
const RADIANS = Math.PI / 180;

/** Lambert's formula: the angle between the points on a sphere, corrected for the flattening. */
function distance(lon1: number, lat1: number, lon2: number, lat2: number): number {
  if (Math.abs(lat1) > 90 || Math.abs(lat2) > 90) rejectRow("a latitude is beyond 90 degrees; longitude comes first");
  const [a, b] = [lat1, lat2].map((lat) => Math.atan((1 - FLATTENING) * Math.tan(lat * RADIANS)));
  const [middle, half] = [Math.sin((a + b) / 2) ** 2, Math.sin((b - a) / 2) ** 2];
  const haversine = Math.min(1, half + Math.cos(a) * Math.cos(b) * Math.sin(((lon2 - lon1) * RADIANS) / 2) ** 2);
  if (haversine === 0) return 0;
  const angle = 2 * Math.asin(Math.sqrt(haversine));
  const far = haversine === 1 ? 0 : ((angle - Math.sin(angle)) * middle * (1 - half)) / (1 - haversine);
  const near = ((angle + Math.sin(angle)) * (1 - middle) * half) / haversine;
  return EQUATOR_RADIUS_METRES * (angle - (FLATTENING / 2) * (far + near));
}

export const GEO: readonly ScalarFunction[] = [
  {
    names: ["point_in_polygon"],
    params: ["point:any", "corners:array", "hole:array..."],
    returns: BOOL,
    call: (given: Value, outline: Value[], ...holes: Value[][]) => {
      const point = pointOf(given);
      return encloses(outline, point) && !holes.some((hole) => encloses(hole, point));
    },
    summary: "Whether a point `(x, y)` lies in a polygon, and in none of its holes. On an edge it may be either.",
    examples: [
      ["point_in_polygon([1, 1], [[0, 0], [4, 0], [0, 4]])", "true"],
      ["point_in_polygon([3, 3], [[0, 0], [4, 0], [0, 4]])", "false"],
    ],
  },
  {
    names: ["geo_distance"],
    params: ["lon1:float", "lat1:float", "lon2:float", "lat2:float"],
    returns: FLOAT,
    call: distance,
    summary: "The approximate distance in metres between two places on the WGS 84 ellipsoid, given in degrees.",
    examples: [["round(geo_distance(0, 0, 0, 90) / 1000)", "10002"]],
  },
];
