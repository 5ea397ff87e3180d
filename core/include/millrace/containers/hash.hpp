// Hashing and comparing by structure, so that a record and its view are the same key.
//
// Hashes are the same in every process and run. They are not meant to resist chosen keys.
#pragma once

#include <millrace/containers/codec.hpp>

#include <bit>
#include <chrono>
#include <functional>

namespace millrace {
namespace detail {

inline constexpr std::uint64_t kGolden = 0x9E3779B97F4A7C15;

constexpr std::uint64_t mix(std::uint64_t value) {
  value *= kGolden;
  return value ^ (value >> 32);
}

constexpr std::uint64_t combine(std::uint64_t seed, std::uint64_t value) {
  return mix(std::rotl(seed, 23) + value + kGolden);
}

/// XXH3, 64 bits.
std::uint64_t hash_bytes(const void* data, std::size_t size);

inline std::uint64_t hash_text(std::string_view text) {
  if (text.size() > kShortTextBytes) [[unlikely]] {
    return hash_bytes(text.data(), text.size());
  }
  __extension__ using Wide = unsigned __int128;
  const auto [low, high] = load_short(text);
  const Wide product = Wide{low ^ kGolden} * (high ^ 0xC2B2AE3D27D4EB4F ^ text.size());
  return mix(static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64));
}

/// The same for all NaNs, and for both zeros. It goes by bits, so `-ffast-math` changes nothing.
constexpr std::uint64_t canonical_bits(double value) {
  constexpr std::uint64_t kInfinity = std::uint64_t{0x7FF} << 52;
  const auto bits = std::bit_cast<std::uint64_t>(value);
  return bits << 1 == 0 ? 0 : bits << 1 > kInfinity << 1 ? kInfinity | kInfinity >> 1 : bits;
}
constexpr bool is_nan(double value) { return canonical_bits(value) == std::uint64_t{0xFFF} << 51; }

template <class T>
concept StdHashable = requires(const T& value) { std::hash<T>{}(value); };

template <class T>
concept RealDuration = kIs<T, std::chrono::duration> && std::is_floating_point_v<typename T::rep>;

template <class T>
concept Hashable =
    Text<T> || List<T> || HasFields<T> || kIs<T, std::optional> || kIs<T, std::variant> ||
    StdHashable<T> || std::has_unique_object_representations_v<T> || RealDuration<T>;

/// Whether all its parts are `Hashable` too.
template <class T, int Depth = 0>
constexpr bool can_equate() {
  if constexpr (!Hashable<T> || Depth == kMaxNesting) {
    return false;
  } else {
    return []<class... Part>(Types<Part...>) {
      return (can_equate<Part, Depth + 1>() && ...);
    }(Parts<T>{});
  }
}

}  // namespace detail

/// A 64-bit hash of a record, a view or a field. A value and its view hash alike.
template <detail::Hashable T>
inline std::uint64_t hash(const T& value) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    return detail::mix(static_cast<std::uint64_t>(value));
  } else if constexpr (std::is_floating_point_v<T>) {
    return detail::mix(detail::mix(detail::canonical_bits(static_cast<double>(value))));
  } else if constexpr (detail::RealDuration<T>) {
    return millrace::hash(value.count());
  } else if constexpr (detail::Text<T>) {
    return detail::hash_text(value);
  } else if constexpr (detail::kIs<T, std::optional>) {
    return value ? detail::combine(1, millrace::hash(*value)) : 0;
  } else if constexpr (detail::kIs<T, std::variant>) {
    return detail::combine(
        value.index(), std::visit([](const auto& item) { return millrace::hash(item); }, value));
  } else if constexpr (detail::List<T>) {
    std::uint64_t seed = value.size();
    for (const auto& item : value) {
      seed = detail::combine(seed, millrace::hash(item));
    }
    return seed;
  } else if constexpr (detail::HasFields<T>) {
    std::uint64_t seed = 0;
    detail::for_indices<detail::kFieldCount<const T>>([&](auto i) {
      seed = detail::combine(seed, millrace::hash(std::get<i>(detail::fields_of(value))));
    });
    return seed;
  } else if constexpr (detail::StdHashable<T>) {
    return detail::mix(std::hash<T>{}(value));
  } else {
    return detail::hash_bytes(&value, sizeof(T));
  }
}

/// Whether two values of the same shape, such as a record and a view, are equal field by field.
/// As in SQL, NaN equals NaN.
template <detail::Hashable A, detail::Hashable B>
inline bool equal(const A& a, const B& b) {
  if constexpr (detail::Text<A>) {
    return detail::same_text(a, b);
  } else if constexpr (detail::kIs<A, std::optional>) {
    return a && b ? millrace::equal(*a, *b) : !a && !b;
  } else if constexpr (detail::kIs<A, std::variant>) {
    bool same = a.index() == b.index();
    detail::for_indices<std::variant_size_v<A>>([&](auto i) {
      same = same && (a.index() != i || millrace::equal(std::get<i>(a), std::get<i>(b)));
    });
    return same;
  } else if constexpr (detail::List<A>) {
    return a.size() == b.size() &&
           std::equal(a.begin(), a.end(), b.begin(),
                      [](const auto& x, const auto& y) { return millrace::equal(x, y); });
  } else if constexpr (detail::HasFields<A>) {
    bool same = true;
    detail::for_indices<detail::kFieldCount<const A>>([&](auto i) {
      same = same &&
             millrace::equal(std::get<i>(detail::fields_of(a)), std::get<i>(detail::fields_of(b)));
    });
    return same;
  } else if constexpr (detail::RealDuration<A>) {
    return millrace::equal(a.count(), b.count());
  } else if constexpr (std::is_floating_point_v<A>) {
    const bool nan = detail::is_nan(static_cast<double>(a));
    return nan == detail::is_nan(static_cast<double>(b)) && (nan || a == b);
  } else if constexpr (std::equality_comparable<A>) {
    return a == b;
  } else {
    return std::memcmp(&a, &b, sizeof(A)) == 0;
  }
}

/// `hash` for hash tables. With `Equal`, a table of owned keys can be searched by view.
struct Hash {
  using is_transparent = void;
  using is_avalanching = std::true_type;
  std::size_t operator()(const detail::Hashable auto& value) const {
    // The low bits chose the worker, so they are the same for every key of its table.
    return std::rotl(millrace::hash(value), 16);
  }
};

/// `equal` for hash tables.
struct Equal {
  using is_transparent = void;
  bool operator()(const detail::Hashable auto& a, const detail::Hashable auto& b) const {
    return millrace::equal(a, b);
  }
};

}  // namespace millrace
