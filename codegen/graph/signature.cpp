#include "codegen/graph/signature.h"

#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <array>
#include <bit>

#include "codegen/graph/node.h"
#include "codegen/graph/tokens.h"
#include "core/text.h"
#include "kiln/error.h"

namespace kiln::detail {
namespace {

struct TypeName {
  std::string_view name;
  DType dtype;
};

// Beside these, a type may be written as its dtype: f32, c64.
constexpr std::array<TypeName, 28> cpp_types{{
    {"complex<float>", DType::c64},
    {"complex<double>", DType::c128},
    {"float", DType::f32},
    {"double", DType::f64},
    {"int8_t", DType::i8},
    {"int16_t", DType::i16},
    {"int32_t", DType::i32},
    {"int64_t", DType::i64},
    {"uint8_t", DType::u8},
    {"uint16_t", DType::u16},
    {"uint32_t", DType::u32},
    {"uint64_t", DType::u64},
    {"size_t", DType::u64},
    {"signed char", DType::i8},
    {"short", DType::i16},
    {"int", DType::i32},
    {"long", DType::i64},
    {"long long", DType::i64},
    {"long long int", DType::i64},
    {"unsigned char", DType::u8},
    {"unsigned short", DType::u16},
    {"unsigned", DType::u32},
    {"unsigned int", DType::u32},
    {"unsigned long", DType::u64},
    {"unsigned long long", DType::u64},
    {"half", DType::f16},
    {"float16", DType::f16},
    {"bfloat16", DType::bf16},
}};

// Those that someone might take for a name.
constexpr std::string_view keywords =
    " and auto bool break case char class continue default delete do double else enum export false float for friend if"
    " int long namespace new not operator or private public register return short signed static struct switch template"
    " this true try union unsigned using virtual void volatile while xor ";

bool is_type_variable(std::string_view name) {
  return !name.empty() && name[0] >= 'A' && name[0] <= 'Z' && std::all_of(name.begin() + 1, name.end(), llvm::isDigit);
}

class SignatureParser {
 public:
  SignatureParser(std::string_view kernel, std::string_view text)
      : kernel_(kernel), text_(text), tokens_(tokenize(text)) {}

  Signature parse() && {
    if (std::ranges::count(tokens_, "->", &Token::text) == 0)
      refuse("there is no \"->\" between the inputs and the outputs");
    parse_side(Role::in);
    if (!accept("->")) refuse(unexpected());
    const std::size_t inputs = signature_.parameters.size();
    parse_side(Role::out);
    if (!at_end()) refuse(unexpected());
    if (signature_.parameters.size() == inputs) refuse("there is no output after \"->\"");
    for (const std::string& variable : signature_.variables) {
      if (std::ranges::count(signature_.parameters, variable, &Parameter::name) > 0)
        refuse(text("{} names both a type variable and a parameter", variable));
    }
    return std::move(signature_);
  }

 private:
  [[noreturn]] void refuse(const std::string& cause) const {
    fail<CompileError>("{}: in the signature {}: {}", kernel_, in_quotes(text_), cause);
  }

  [[nodiscard]] bool at_end() const { return next_ == tokens_.size(); }
  [[nodiscard]] bool sees(std::string_view text) const { return !at_end() && tokens_[next_].text == text; }
  [[nodiscard]] std::string unexpected() const {
    return at_end() ? "it ends too soon" : in_quotes(tokens_[next_].text) + " is not expected there";
  }

  bool accept(std::string_view text) {
    const bool found = sees(text);
    next_ += found ? 1 : 0;
    return found;
  }

  void parse_side(Role role) {
    if (at_end() || sees("->")) return;
    do {
      if (signature_.parameters.size() == max_operands) {
        fail<ValueError>("{}: the signature has more than {} parameters, which is the limit", kernel_, max_operands);
      }
      signature_.parameters.push_back(parse_parameter(role));
    } while (accept(","));
  }

  Parameter parse_parameter(Role side) {
    if (sees("length") && next_ + 1 < tokens_.size() && tokens_[next_ + 1].text == "<") return parse_length(side);
    Parameter parameter{.role = side};
    std::vector<std::string> words;
    while (!at_end() && tokens_[next_].is_identifier()) {
      if (accept("inout")) {
        if (side == Role::in) refuse("an inout parameter belongs right of \"->\"");
        parameter.role = Role::inout;
      } else if (accept("constexpr")) {
        parameter.is_constant = true;
      } else if (words.empty() && sees("row") && next_ + 3 < tokens_.size() && tokens_[next_ + 1].text == "<") {
        const std::optional<int> size = group_size(tokens_[next_ + 2].text);
        if (!size || tokens_[next_ + 3].text != ">") refuse(text("in row<n>, {}", group_rule));
        parameter.group = *size;
        words.emplace_back("row");
        next_ += 4;
      } else if (sees("std") && next_ + 1 < tokens_.size() && tokens_[next_ + 1].text == "::") {
        next_ += 2;
      } else if (sees("complex") && next_ + 3 < tokens_.size() && tokens_[next_ + 1].text == "<") {
        words.push_back(text("complex<{}{}", tokens_[next_ + 2].text, tokens_[next_ + 3].text));
        next_ += 4;
      } else if (side != Role::in || !accept("const")) {
        words.emplace_back(tokens_[next_++].text);
      }
    }
    // It is no keyword: a parameter may be named row.
    parameter.is_row = words.size() > 2 && words[0] == "row";
    if (parameter.group > 0 && !parameter.is_row) refuse("row<n> needs a type and a name, as in \"row<32> float s\"");
    if (parameter.is_row) words.erase(words.begin());
    if (words.empty() || (words.size() == 1 && (sees("*") || sees("&")))) refuse(unexpected());
    if (words.size() == 1) refuse(in_quotes(words[0]) + " needs both a type and a name, as in \"T x\"");
    parameter.name = words.back();
    if (words[0] == "length") refuse("a length needs its dimension, as in \"length<1> n\"");
    if (words[0] == "raw") {
      words.erase(words.begin());
      refuse(text("there is no raw; write \"{0}[]\", and then {1}(i, j), with an index for each dimension",
                  joined(words, " "), parameter.name));
    }
    words.pop_back();
    set_type(parameter, joined(words, " "));
    if (accept("[")) parse_table(parameter);
    if (accept("=")) parse_fallback(parameter);
    validate(parameter);
    return parameter;
  }

  Parameter parse_length(Role side) {
    next_ += 2;
    const int sign = accept("-") ? -1 : 1;
    int dim = 0;
    if (at_end() || !llvm::to_integer(tokens_[next_++].text, dim, 10) || !accept(">"))
      refuse("in length<d>, d is a dimension, written as a number");
    if (side != Role::in) refuse("a length is an input, so it belongs left of \"->\"");
    const auto sees_name = [&] { return !at_end() && tokens_[next_].is_identifier(); };
    const std::string name(sees_name() ? tokens_[next_++].text : "");
    if (name.empty() || sees_name()) refuse("length<d> takes a name and no type, as in \"length<1> n\"");
    Parameter parameter{.name = name, .type = DType::i64, .length_dim = sign * dim};
    validate(parameter);
    return parameter;
  }

  void set_type(Parameter& parameter, const std::string& name) {
    if (is_type_variable(name)) {
      std::vector<std::string>& variables = signature_.variables;
      parameter.variable = static_cast<std::size_t>(std::ranges::find(variables, name) - variables.begin());
      if (parameter.variable == variables.size()) variables.push_back(name);
      return;
    }
    std::vector<TypeName> known(cpp_types.begin(), cpp_types.end());
    for (const DTypeFacts& row : dtype_table) known.push_back({row.name, row.dtype});
    const auto found = std::ranges::find(known, name, &TypeName::name);
    if (const std::string_view spelling = cpp_spelling(name); found == known.end() && !spelling.empty())
      refuse(text("write {} for {}", spelling, name));
    if (found == known.end()) {
      std::vector<std::string_view> names(known.size());
      std::ranges::transform(known, names.begin(), &TypeName::name);
      refuse(in_quotes(name) + " is neither a type nor a type variable (a capital letter and optional digits)" +
             suggestion(name, names));
    }
    if (is_small_float(found->dtype))
      refuse(text("a body can't compute in {}; write \"float {}\", which takes a tensor of any float dtype", name,
                  parameter.name));
    if (is_nibble(found->dtype)) refuse(text("a body can't compute in {}; write \"int {}\"", name, parameter.name));
    parameter.type = found->dtype;
  }

  void parse_table(Parameter& parameter) {
    parameter.is_table = true;
    for (const std::string_view mode : bounds_names) {
      if (!parameter.bounds && accept(mode)) parameter.bounds = parse_bounds(mode);
    }
    if (!accept("]"))
      refuse(text("between the brackets of {} there may only be one of: {}", parameter.name,
                  joined({bounds_names.begin(), bounds_names.end()})));
  }

  void parse_fallback(Parameter& parameter) {
    std::string constant = accept("-") ? "-" : "";
    if (constant.empty()) accept("+");
    const bool named = sees("true") || sees("false") || sees("INFINITY") || sees("NAN");
    if (!named && (at_end() || !(llvm::isDigit(tokens_[next_].text[0]) ||
                                 (tokens_[next_].text[0] == '.' && tokens_[next_].text.size() > 1)))) {
      refuse(text("the default of {} must be a number, true, false, INFINITY or NAN", parameter.name));
    }
    parameter.fallback = constant.append(tokens_[next_++].text);
  }

  void validate(const Parameter& parameter) const {
    const std::string& name = parameter.name;
    if (name.starts_with("kiln_") || name.starts_with("__") || name == "kiln")
      refuse(text("the name {} is reserved", name));
    if (std::ranges::count(signature_.parameters, name, &Parameter::name) > 0)
      refuse(text("there are two parameters named {}", name));
    if (keywords.find(" " + name + " ") != std::string_view::npos)
      refuse(text("{} is a keyword of C++, so it can't name a parameter", name));
    if (parameter.fallback && (parameter.role != Role::in || parameter.is_table))
      refuse(text("{} can't have a default: only an input that is no table can", name));
    if (parameter.is_row && (parameter.is_table || parameter.is_constant))
      refuse(text("row {} can't be a table or constexpr", name));
    if (parameter.is_constant && (parameter.role != Role::in || parameter.is_table || !parameter.type ||
                                  kind_of(*parameter.type) == Kind::complex)) {
      refuse(text("constexpr {} must be an input of a bool, integer or float type", name));
    }
  }

  std::string_view kernel_;
  std::string_view text_;
  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  Signature signature_;
};

}  // namespace

std::string_view cpp_spelling(std::string_view numpy_type) {
  using Names = std::pair<std::string_view, std::string_view>;
  static constexpr auto spellings = std::to_array<Names>({{"float16", "float"},
                                                          {"float32", "float"},
                                                          {"float64", "double"},
                                                          {"complex64", "complex<float>"},
                                                          {"complex128", "complex<double>"},
                                                          {"bool_", "bool"},
                                                          {"int8", "int8_t"},
                                                          {"int16", "int16_t"},
                                                          {"int32", "int32_t"},
                                                          {"int64", "int64_t"},
                                                          {"uint8", "uint8_t"},
                                                          {"uint16", "uint16_t"},
                                                          {"uint32", "uint32_t"},
                                                          {"uint64", "uint64_t"}});
  const auto* found = std::ranges::find(spellings, numpy_type, &Names::first);
  return found != spellings.end() ? found->second : "";
}

std::optional<int> group_size(std::string_view token) {
  unsigned size = 0;
  const bool is_valid = llvm::to_integer(token, size, 10) && !token.starts_with('0') && size >= 2 && size <= 1024;
  return is_valid && std::has_single_bit(size) ? std::optional(static_cast<int>(size)) : std::nullopt;
}

Signature parse_signature(std::string_view kernel, std::string_view text) {
  return SignatureParser(kernel, text).parse();
}

}  // namespace kiln::detail
