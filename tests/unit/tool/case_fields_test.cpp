#include "tool/problem/case_fields.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "tool/base/wire.hpp"
#include "tool/cli/command_line.hpp"
#include "tool/cli/jobs.hpp"
#include "tool/formats/results/case_key.hpp"
#include "tool/formats/results/result_json.hpp"
#include "tool/formats/results/result_reader.hpp"
#include "tool/report/case_labels.hpp"
#include "tool/report/csv.hpp"

namespace ringbench {
namespace {

// Every field that has a default has it.
Case usual_case() {
  return {.ranks = 2,
          .seq_len = 16,
          .query_len = 16,
          .heads = 8,
          .kv_heads = 8,
          .head_dim = 128,
          .value_dim = 128,
          .scale = 1 / std::sqrt(128)};
}

// A value within the field's limits that differs from the one in `c`.
FieldValue other_value(const CaseField& field, const Case& c) {
  const FieldValue now = field.member.get(c);
  switch (field.member.kind) {
    case FieldKind::boolean:
      return !std::get<bool>(now);
    case FieldKind::count:
      return std::get<int64_t>(now) == field.count.most ? field.count.least : field.count.most;
    case FieldKind::seed:
      return static_cast<uint64_t>(field.count.most);
    case FieldKind::real:
      return std::get<double>(now) == field.real.most ? field.real.least : field.real.most;
    case FieldKind::lengths:
    case FieldKind::pair:
      return std::vector<int64_t>{5, 11};
    case FieldKind::choice: {
      std::vector<std::string> names = field.member.names();
      std::erase(names, std::get<std::string>(now));
      return names.front();
    }
    case FieldKind::word:
      break;
  }
  return std::string("striped");
}

// The layer's options exist only beside a layer.
Case case_before_changing(const CaseField& field) {
  Case c = usual_case();
  if (field.in_layer) c.layer.dim = 3;
  return c;
}

Case with_changed(const CaseField& field, Case c) {
  field.member.set(c, other_value(field, c));
  return c;
}

// One case for each field that is changed alone, one with none changed, and one with all.
std::vector<Case> varied_cases() {
  std::vector<Case> cases = {usual_case()};
  Case all = usual_case();
  for (const CaseField& field : case_fields()) {
    cases.push_back(with_changed(field, case_before_changing(field)));
    all = with_changed(field, all);
  }
  cases.push_back(all);
  return cases;
}

Report report_of(const Case& c) {
  Report report{.command = "validate"};
  report.results.emplace_back().job.c = c;
  return report;
}

std::vector<Job> jobs_from_flags(const std::string& flags) {
  const CommandLine line = parse_command_line(split("ringbench validate " + flags, ' '));
  const Defaults defaults{.ranks = {2}, .seq_lens = {16}, .patterns = {Pattern::random}};
  return JobSet(invocation_of(kValidateCommand, line).options).jobs(defaults);
}

// The compiler checks that there are as many rows as members. So if no two rows reach the same
// member, every member has a row.
TEST(CaseFields, EachRowHasAMemberOfItsOwn) {
  for (const CaseField& changed : case_fields()) {
    const Case c = with_changed(changed, usual_case());
    for (const CaseField& field : case_fields()) {
      const bool differs = field.member.get(c) != field.member.get(usual_case());
      const bool follows = changed.flag.name == "dtype" && field.flag.name == "kv-dtype";
      EXPECT_EQ(differs, &field == &changed || follows) << changed.key << " and " << field.key;
    }
  }
}

TEST(CaseFields, RowsAreConsistent) {
  for (const CaseField& field : case_fields()) {
    SCOPED_TRACE(field.key);
    EXPECT_EQ(field.flag.is_switch(), field.member.kind == FieldKind::boolean);
    EXPECT_TRUE(field.flag.varies_by_case());
    const FieldValue initial = field.member.get(Case{});
    if (field.zero_is_off) {
      EXPECT_TRUE(initial == FieldValue(int64_t{0}) || initial == FieldValue(0.0) ||
                  initial == FieldValue(std::string()));
    }
    if (field.member.kind == FieldKind::count && field.multiplies_cases()) {
      EXPECT_EQ(field.count.least, 1) << "a range cannot double from 0";
    }
  }
  EXPECT_EQ(why_invalid(usual_case()), std::nullopt);
}

TEST(CaseFields, EveryFieldSurvivesTheWire) {
  for (const Case& c : varied_cases()) {
    EXPECT_TRUE(Wire::decode<Case>(Wire::encode(c)) == c) << case_key(c);
  }
}

TEST(CaseFields, AMessageThatIsCutShortIsAnError) {
  const std::string bytes = Wire::encode(varied_cases().back());
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(Wire::decode<Case>(bytes.substr(0, size)).has_value()) << size;
  }
}

TEST(CaseFields, EveryFieldSurvivesJson) {
  for (const Case& c : varied_cases()) {
    const Report read = parse_report(result_json(report_of(c)), "the text");
    EXPECT_TRUE(read.results.front().job.c == c) << case_key(c);
  }
}

TEST(CaseFields, AFieldThatAFileLacksHasItsDefault) {
  const std::string old = R"({"schema": 1, "command": "validate", "results": [
      {"status": "skipped", "case": {"algorithm": "ring", "ranks": 2, "seq_len": 16}}]})";
  const Case c = parse_report(old, "the text").results.front().job.c;
  EXPECT_TRUE(c == usual_case()) << case_key(c);
}

TEST(CaseFields, EveryFieldShowsInTheKeyTheLabelAndTheCsv) {
  for (const CaseField& field : case_fields()) {
    SCOPED_TRACE(field.key);
    const Case before = case_before_changing(field);
    Case after = with_changed(field, before);
    EXPECT_NE(case_key(before), case_key(after));
    EXPECT_NE(csv_of({{"r.json", report_of(before)}}), csv_of({{"r.json", report_of(after)}}));
    if (after.has_impl()) after.algorithm = after.impl;  // That is where a label takes it from.
    const CaseLabels labels({&before, &after});
    EXPECT_NE(labels.name(before), labels.name(after));
  }
}

TEST(CaseFields, EveryPlainFieldIsSetByItsFlag) {
  for (const CaseField& field : case_fields()) {
    if (field.custom_parsing || !field.flag.is_taken_by(kValidate)) continue;
    SCOPED_TRACE(field.key);
    const Case wanted = with_changed(field, usual_case());
    std::string flags = "--algorithm ring" + changed_flags(wanted, kValidate, {"algorithm"});
    if (field.in_layer) flags += " --layer";
    EXPECT_TRUE(field.member.get(jobs_from_flags(flags).front().c) == field.member.get(wanted));
  }
}

TEST(CaseFields, ListsMultiplyIntoCases) {
  std::vector<std::string> found;
  for (const Job& job : jobs_from_flags("--algorithm ring --ranks 1,2 --dtype half,fp16,bf16")) {
    found.push_back(text("{} {}", name_of(job.c.dtype), job.c.ranks));
  }
  EXPECT_EQ(join(found), "fp16 1, fp16 2, bf16 1, bf16 2");
}

// Scripts may read the columns by position. A new one goes after these, and needs no edit here.
TEST(CaseFields, NoCsvColumnMoves) {
  const std::string header = csv_of({});
  EXPECT_TRUE(header.starts_with(
      "algorithm,ranks,seq_len,query_len,batch,heads,kv_heads,head_dim,value_dim,dtype,mask,"
      "backward,status,median_ms,min_ms,iqr_ms,samples,tflops,kv_gb_per_s,speedup,efficiency,"
      "efficiency_ceiling,share_of_limit,throttled_samples,compute_ms,transfer_ms,together_ms,"
      "bound,out_row_error,gradient_row_error,lse_error,share_of_bound,peak_bytes_per_rank,reason,"
      "lengths,query_lengths,documents,window,scale,softcap,alibi,sinks,dropout,layout,packing,"
      "page_size,ring_seq_size,ulysses_size,layer_dim,rotary,auto_shard_seq,ring_attn,seed,inject,"
      "input_std,inputs,verdict,device,transport,kernel,threads,hosts,oversubscribed,machine,date,"
      "command,complete,file,backward_kernel,rehearsed,imbalance,link_gb_per_s,exposed_bytes,"
      "allow,all_rows,outcome,feature,symptom,kind,changed_inputs,smallest_command,dout_scale,impl,"
      "groups,micro_batches,strided"))
      << header;
}

}  // namespace
}  // namespace ringbench
