#include "codegen/schedule/rows/length_class.h"

#include "codegen/schedule/tuning.h"

namespace kiln::detail {
namespace {

LengthClass in_steps_of(std::int64_t ratio, std::int64_t first_longest, std::int64_t length) {
  LengthClass lengths{1, first_longest};
  while (lengths.longest < length) lengths = {lengths.longest + 1, lengths.longest * ratio};
  return lengths;
}

// Whether a call is worth a kernel for its own length.
bool is_huge(const RowSpace& space) {
  namespace classes = tuning::row_classes;
  return space.rows.count > classes::most_rows && space.length() > classes::huge_call / space.rows.count;
}

LengthClass class_across(const RowProblem& problem) {
  namespace classes = tuning::row_classes;
  const std::int64_t length = problem.length();
  const LengthClass coarse = in_steps_of(4, classes::first_longest, length);
  if (problem.space.rows.count <= classes::small_call / coarse.longest) return coarse;
  if (length < tuning::row::few_elements || is_huge(problem.space)) return {length, length};
  return in_steps_of(2, classes::first_longest, length);
}

LengthClass class_along(const RowProblem& problem) {
  namespace classes = tuning::row_classes;
  const LengthClass lengths = in_steps_of(2, classes::first_longest, problem.length());
  if (lengths.longest < classes::first_halved || problem.width_along_row() < problem.vector_width()) return lengths;
  const std::int64_t middle = lengths.longest / 4 * 3;
  return problem.length() <= middle ? LengthClass{lengths.shortest, middle} : LengthClass{middle + 1, lengths.longest};
}

}  // namespace

LengthClass length_class(const RowProblem& problem, bool is_across) {
  const std::int64_t length = problem.length();
  if (length == 0 || length > longest_unsplit_row) return {length, length};
  return is_across ? class_across(problem) : class_along(problem);
}

RowSchedule for_whole_class(RowSchedule schedule, LengthClass lengths, const RowSpace& space) {
  if (schedule.span != Span::held || lengths.shortest == lengths.longest) return schedule;
  const std::int64_t step = schedule.batch() / schedule.chunks;
  const std::int64_t certain = round_up(lengths.shortest, schedule.width) / step;
  if (is_huge(space)) schedule.chunks = static_cast<int>(ceil_div(space.length(), step));
  schedule.tested = schedule.chunks - static_cast<int>(certain);
  return schedule;
}

}  // namespace kiln::detail
