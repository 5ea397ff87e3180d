// An order for any record or view. Operators break ties by it, so that their results depend neither
// on the order of arrival nor on the number of workers.
#pragma once

#include <millrace/containers/hash.hpp>

namespace millrace::detail {

template <class T>
int compare(const T& a, const T& b);

template <class T>
int compare_fields(const T& a, const T& b) {
  int order = 0;
  for_indices<kFieldCount<const T>>([&](auto i) {
    if (order == 0) {
      order = detail::compare(std::get<i>(fields_of(a)), std::get<i>(fields_of(b)));
    }
  });
  return order;
}

/// Negative, zero or positive. It uses a type's own `<`, or else goes field by field. NaN is least.
template <class T>
int compare(const T& a, const T& b) {
  if constexpr (std::is_floating_point_v<T>) {
    const int numbers = int{is_nan(static_cast<double>(b))} - int{is_nan(static_cast<double>(a))};
    return numbers != 0 ? numbers : int{b < a} - int{a < b};
  } else if constexpr (kIs<T, std::optional>) {
    return a && b ? detail::compare(*a, *b) : detail::compare(a.has_value(), b.has_value());
  } else if constexpr (kIs<T, std::variant>) {
    int order = detail::compare(a.index(), b.index());
    for_indices<std::variant_size_v<T>>([&](auto i) {
      if (a.index() == i && b.index() == i) {
        order = detail::compare(std::get<i>(a), std::get<i>(b));
      }
    });
    return order;
  } else if constexpr (kIs<T, std::vector> || kIsArray<T> || kIsSpan<T> ||
                       (List<T> && requires { typename T::record_type; })) {
    for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
      if (const int order = detail::compare(a[i], b[i]); order != 0) {
        return order;
      }
    }
    return detail::compare(a.size(), b.size());
  } else if constexpr (std::same_as<T, std::string> || std::same_as<T, std::string_view>) {
    return a.compare(b);
  } else if constexpr (kIs<T, std::chrono::duration>) {
    return detail::compare(a.count(), b.count());
  } else if constexpr (kIs<T, std::chrono::time_point>) {
    return detail::compare(a.time_since_epoch(), b.time_since_epoch());
  } else if constexpr (!StdTuple<T> && requires { a < b; }) {
    int order = int{b < a} - int{a < b};
    if constexpr (requires {
                    { a <=> b } -> std::same_as<std::partial_ordering>;
                  }) {
      if constexpr (HasFields<T>) {
        order = a <=> b == std::partial_ordering::unordered ? compare_fields(a, b) : order;
      }
    }
    return order;
  } else if constexpr (HasFields<T>) {
    return compare_fields(a, b);
  } else if constexpr (std::has_unique_object_representations_v<T>) {
    return std::memcmp(&a, &b, sizeof(T));
  } else {
    return 0;
  }
}

}  // namespace millrace::detail
