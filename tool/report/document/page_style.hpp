// This is the style sheet of the HTML page. In both the light and the dark scheme, text has a
// contrast ratio of at least 4.5, and lines have one of at least 3.
#pragma once

#include <string_view>

namespace ringbench {

constexpr std::string_view kPageStyle = R"css(
:root {
  color-scheme: light dark;
  --page: #f4f5f7; --card: #fff; --ink: #1b1f27; --faint: #5b6472; --rule: #e1e4ea;
  --good: #157347; --bad: #c0262d; --bad-ground: #fdf0f0;
  --s0: #2563eb; --s1: #d9590b; --s2: #0d8f6f; --s3: #0b87ad; --s4: #d1347f;
  --s5: #9a7b00; --s6: #9345d8; --s7: #8d5b3c; --s8: #737d8c; --s9: #5b8c12;
  --s10: #8a6f8f; --s11: #1b1f27; --s12: #a3162b; --s13: #3f2f9e; --s14: #1d5c3a; --s15: #b015b0;
  --s16: #55707a;
}
@media screen and (prefers-color-scheme: dark) {
  :root {
    --page: #0f1217; --card: #181c24; --ink: #e5e8ee; --faint: #9ca6b5; --rule: #2c323e;
    --good: #56cf92; --bad: #ff8a8a; --bad-ground: #2d1b1f;
    --s0: #6ea3ff; --s1: #ff9a4d; --s2: #3ccba5; --s3: #4cc9ee; --s4: #f77eb9;
    --s5: #dcbd3f; --s6: #c08cf5; --s7: #c79b7c; --s8: #939dac; --s9: #a3d155;
    --s10: #bfa5c4; --s11: #f4f5f7; --s12: #ff5c6c; --s13: #8d86ff; --s14: #b9f0c4; --s15: #f25cf2;
    --s16: #ffe3b0;
  }
}
* { box-sizing: border-box; margin: 0; min-width: 0; }
body {
  max-width: 1240px; margin: auto; padding: 24px clamp(10px, 2.5vw, 28px) 40px;
  background: var(--page); color: var(--ink); overflow-wrap: anywhere;
  font: 14px/1.45 Inter, system-ui, "Segoe UI", Roboto, sans-serif;
  -webkit-text-size-adjust: 100%;
}
header { display: flex; flex-wrap: wrap; align-items: baseline; gap: 0 16px; margin-bottom: 16px; }
h1 { font-size: 22px; letter-spacing: -.01em; }
h2 { font-size: 16px; }
h3 { font-size: 13px; margin-bottom: 12px; }
header p, .method, .label, .detail, th, small, td.faint, .panel p { color: var(--faint); }
.method, .detail { font-size: 13px; }
.good .value, td.good { color: var(--good); }
.bad .value, td.bad, .note.bad b { color: var(--bad); }
td.bad, td.strong { font-weight: 600; }

main, .tiles { display: flex; flex-wrap: wrap; gap: 14px; }
main > * { flex: 1 1 100%; }
main > .narrow { flex-basis: 520px; }
main > .narrow:has(figure) { flex: 2 1 455px; }
main > .narrow:has(.p3) { flex: 3 1 670px; }
section, .tile {
  padding: 16px clamp(12px, 2vw, 20px); border: 1px solid var(--rule); border-radius: 10px;
  background: var(--card);
}
.tile { flex: 1 1 230px; padding-block: 12px; }
.value { font-size: 26px; font-weight: 650; line-height: 1.3; letter-spacing: -.01em; }
.blocks { display: flex; flex-wrap: wrap; gap: 16px 28px; margin-top: 12px; }
.blocks > * { flex: 1 1 100%; }
.blocks > :is(p, .note.strong) + p,
.blocks > p + :is(pre, ul, .table:not(:has(.caption))) { margin-top: -11px; }
.blocks > p + p:has(b) { margin-top: -4px; }
.blocks > ul { padding-left: 20px; }
.blocks > .note + .note:not(.strong) { margin-top: -8px; }
details { margin-top: 12px; }
summary { cursor: pointer; color: var(--s0); }

.note.bad, .note.faint { padding: 7px 12px; border-left: 3px solid; border-radius: 4px; }
.note.bad { border-color: var(--bad); background: var(--bad-ground); }
.note.faint { border-color: var(--rule); color: var(--faint); font-size: 13px; padding-block: 0; }
.note.bad b, .note.faint b, .note.strong b { display: block; }
.note.strong b { font-size: 15px; }
* + .note.strong { padding-top: 16px; border-top: 1px solid var(--rule); }
.note ul { padding-left: 20px; }
.listing { margin-top: 8px; }
pre {
  margin-top: 6px; padding: 8px 12px; border-radius: 6px; background: var(--page);
  font: 12.5px/1.5 ui-monospace, Menlo, Consolas, monospace; overflow-x: auto;
}
pre.command { white-space: pre-wrap; }
pre span, .value span { display: inline-block; }

.caption, figcaption { font-size: 13px; font-weight: 600; margin-bottom: 4px; }
.blocks > .table { flex: 1 1 auto; }
.blocks > .table.whole { flex-basis: 100%; }
.scroll { overflow: auto; }
/* A shadow shows at the right edge for as long as more of the table lies beyond it. */
.table .scroll {
  background: linear-gradient(var(--card) 0 0) right / 12px 100% no-repeat local,
    linear-gradient(90deg, #0000, #8889) right / 12px 100% no-repeat scroll;
}
.tall .scroll { max-height: 32em; border-bottom: 1px solid var(--rule); }
.rows { margin-top: 4px; font-size: 12px; color: var(--faint); }
table {
  min-width: min(100%, 540px); border-spacing: 0; font-size: 13px;
  font-variant-numeric: tabular-nums;
}
.whole table, .tall table { width: 100%; }
th, td { padding: 4px 10px; text-align: left; white-space: nowrap; vertical-align: baseline; }
th:first-child, td:first-child { padding-left: 0; }
th { position: sticky; top: 0; background: var(--card); font-weight: 400; font-size: 12px; }
td { border-top: 1px solid var(--rule); }
tbody:first-child td:not(:last-child) { width: 1%; padding-right: 20px; }
tbody tr:hover { background: var(--page); }
.n { text-align: right; }
.n + :not(.n) { padding-left: 20px; }
td.long, tbody:first-child td:last-child { white-space: normal; min-width: 13em; }
td.bar { width: 40%; min-width: 150px; vertical-align: middle; }
.bar div { display: flex; gap: 1px; height: 13px; border-radius: 3px; overflow: hidden; }
.part0 { background: #4f86f0; } .part1 { background: #f2b134; }
.part2 { background: #d1347f; } .part3 { background: #a4acb9; }

.legend { display: flex; flex-wrap: wrap; gap: 0 14px; padding: 0 0 6px; font-size: 12.5px; }
.legend li { display: flex; align-items: center; gap: 3px; }
.legend svg { flex: none; width: 18px; height: 14px; }
.legend i { width: 10px; height: 10px; margin-right: 3px; border-radius: 2px; }
.blocks > .p1 { flex: 1 1 250px; max-width: 580px; }
.blocks > .p2 { flex: 2 1 500px; }
.blocks > .p3 { flex: 3 1 750px; }
figure { display: flex; flex-direction: column; }
.panels {
  display: grid; grid-template-columns: repeat(auto-fit, minmax(min(195px, 100%), 1fr));
  gap: 12px 20px; margin-top: auto;
}
.panel small { font-size: 12px; font-weight: 400; margin-left: 4px; }
.panel svg { display: block; overflow: visible; width: calc(100% - 44px); height: 150px; margin-left: 44px; }
.panel p { margin: 19px 0 0 44px; text-align: center; font-size: 12px; }
.shapes { position: absolute; width: 0; height: 0; }
text { fill: var(--faint); font-size: 11.5px; text-anchor: middle; }
text.up { text-anchor: end; }
.grid { stroke: var(--rule); shape-rendering: crispEdges; }
.series { color: var(--faint); fill: currentColor; stroke: currentColor; stroke-width: 1.3; }
.series line { stroke-width: 1.8; }
.series .ceiling { stroke-width: 1.2; stroke-dasharray: 3 3; }
.series .shared { fill: var(--card); }
.series .failed { fill: none; stroke: var(--bad); stroke-width: 2; }
.panel:has(.series:hover) .series:not(:hover) { opacity: .25; }
.s0 { color: var(--s0); } .s1 { color: var(--s1); } .s2 { color: var(--s2); }
.s3 { color: var(--s3); } .s4 { color: var(--s4); } .s5 { color: var(--s5); }
.s6 { color: var(--s6); } .s7 { color: var(--s7); } .s8 { color: var(--s8); }
.s9 { color: var(--s9); } .s10 { color: var(--s10); } .s11 { color: var(--s11); }
.s12 { color: var(--s12); } .s13 { color: var(--s13); } .s14 { color: var(--s14); }
.s15 { color: var(--s15); } .s16 { color: var(--s16); }

.stacks .legend { gap: 3px 14px; }
.stacks .legend i { width: 22px; height: 14px; }
.stack {
  display: grid; grid-template-columns: 27% 1fr 8.2em; gap: 0 12px; align-items: center;
  font-size: 13px;
}
.stack > span { padding-block: 3px; line-height: 1.25; }
.stack > b { font-weight: 600; }
.stack > .bad { color: var(--bad); }
.track {
  position: relative; grid-column: 2; display: flex; align-items: center; align-self: stretch;
  min-height: 34px;
}
.track i { flex: none; height: 22px; box-shadow: inset -1px 0 var(--card); }
.labelled .track { min-height: 20px; font-size: 12px; white-space: nowrap; }
.track span { position: absolute; padding-inline: 6px; }
.limit { position: absolute; inset-block: 0; margin-left: -1px; border-left: 2px solid var(--ink); }
.limit.dashed { border-left-style: dashed; }
.stacks i {
  --mark: color-mix(in srgb, var(--card) 75%, transparent); forced-color-adjust: none;
  --stripes: var(--mark) 0 2px, #0000 0 6px; --lines: #0000 0 3px, var(--mark) 0 4px;
}
.item0 { background: var(--s0); }
.item1 { background: repeating-linear-gradient(45deg, var(--stripes)) var(--s1); }
.item2 { background: radial-gradient(var(--mark) 1.6px, #0000 2px) 0 0 / 6px 6px var(--s2); }
.item3 { background: repeating-linear-gradient(-45deg, var(--lines)) var(--s6); }
.item4 { background: repeating-linear-gradient(var(--stripes)) var(--s4); }
.item5 { background: repeating-linear-gradient(-45deg, var(--stripes)) var(--s2); }
.item6 {
  background: repeating-conic-gradient(var(--mark) 0 25%, #0000 0 50%) 0 0 / 6px 6px var(--s5);
}
.item7 { background: repeating-linear-gradient(90deg, var(--lines)) var(--s8); }
.item8 { background: var(--s8); }
.item9 { background: repeating-linear-gradient(90deg, var(--stripes)) var(--s1); }

.cards table { width: 100%; border-spacing: 5px; }
.cards th {
  position: static; padding: 0 8px; font-size: 13px; font-weight: 600; color: var(--ink);
}
.cards th:first-child { width: 1%; padding-left: 0; }
.cards td {
  width: 10%; min-width: 10.5em; padding: 6px 8px; white-space: normal; overflow-wrap: normal;
  border: 1px solid var(--rule); border-radius: 6px; color: var(--ink); font-weight: 400;
}
.cards tbody tr:hover { background: none; }
.cards td.bad { background: var(--bad-ground); }
.cards td.marked { outline: 2px solid var(--ink); outline-offset: -1px; }
.cards em { float: right; font-size: 12px; }
.cards p { clear: both; }
.cards .detail { font-size: 12px; }

@media (max-width: 700px) {
  .stack { grid-template-columns: 1fr auto; align-items: end; }
  .track { grid-area: 2 / 1 / 3 / 3; min-height: 30px; margin-bottom: 4px; }
  .stack > b { grid-area: 1 / 2; }
  .cards thead { display: none; }
  .cards :is(table, tbody, tr, th, td) { display: block; width: auto; min-width: 0; }
  .cards tr { padding: 0 1px 10px; }
  .cards th:first-child { width: auto; }
  .cards td { position: relative; margin-top: 4px; padding: 3px 8px 3px 6.8em; }
  .cards td::before { content: attr(data-column); position: absolute; left: 8px; font-size: 12px; }
  .cards td > :not(.detail), .cards .bad .detail {
    display: inline-block; float: none; margin-right: 8px;
  }
}
@media (max-width: 480px) {
  th, td { padding-inline: 5px; }
  .n + :not(.n) { padding-left: 10px; }
}
@media print {
  * { print-color-adjust: exact; }
  .tall .scroll { max-height: none; }
  .scroll { overflow: visible; }
  .rows { display: none; }
  figure, .tile, tr { break-inside: avoid; }
}
)css";

}  // namespace ringbench
