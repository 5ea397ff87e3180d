// How a worker's result travels from its process to the caller of `execute`.
//
// A batch's codec does not serve: a result may be a map or a set, has no limit of 2 GiB, and must
// come back as an object of its own and not as a view.
#pragma once

#include <millrace/containers/shape.hpp>

#include <bit>
#include <cstring>

namespace millrace::detail {

template <class T>
concept Container = !Flat<T> && List<T> && requires(T& list, typename T::value_type item) {
  list.insert(list.end(), std::move(item));
};

/// Portable records, and standard containers of them.
template <class T, int Depth = 0>
constexpr bool can_be_returned() {
  if constexpr (Flat<T>) {
    return !holds_pointer<T>();
  } else if constexpr (std::same_as<T, std::string>) {
    return true;
  } else if constexpr (Depth < kMaxNesting && std::default_initializable<T> &&
                       (Container<T> || HasFields<T> || kIsArray<T> || kIs<T, std::optional> ||
                        kIs<T, std::variant>)) {
    return []<class... Part>(Types<Part...>) {
      return (can_be_returned<Part, Depth + 1>() && ...);
    }(Parts<T>{});
  } else {
    return false;
  }
}

template <class T>
void write_result(std::string& bytes, const T& value) {
  if constexpr (Flat<T>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
  } else if constexpr (std::same_as<T, std::string>) {
    write_result(bytes, value.size());
    bytes += value;
  } else if constexpr (List<T>) {
    write_result(bytes, value.size());
    for (const auto& item : value) {
      write_result<typename T::value_type>(bytes, item);
    }
  } else if constexpr (kIs<T, std::optional>) {
    write_result(bytes, value.has_value());
    if (value) {
      write_result(bytes, *value);
    }
  } else if constexpr (kIs<T, std::variant>) {
    write_result(bytes, value.index());
    std::visit([&](const auto& item) { write_result(bytes, item); }, value);
  } else {
    for_indices<kFieldCount<T>>(
        [&](auto i) { write_result(bytes, std::get<i>(fields_of(value))); });
  }
}

/// Reads from the front of `bytes`, and drops what it read.
template <class T>
T read_result(std::string_view& bytes) {
  const auto take = [&](std::size_t size) {
    return std::exchange(bytes, bytes.substr(size)).substr(0, size);
  };
  if constexpr (Flat<T>) {
    alignas(T) char storage[sizeof(T)];
    take(sizeof(T)).copy(storage, sizeof(T));
    return *std::launder(reinterpret_cast<T*>(storage));
  } else if constexpr (std::same_as<T, std::string>) {
    return T(take(read_result<std::size_t>(bytes)));
  } else if constexpr (List<T>) {
    T list{};
    for (std::size_t i = 0, size = read_result<std::size_t>(bytes); i < size; ++i) {
      if constexpr (kIsArray<T>) {
        list[i] = read_result<typename T::value_type>(bytes);
      } else {
        list.insert(list.end(), read_result<typename T::value_type>(bytes));
      }
    }
    return list;
  } else if constexpr (kIs<T, std::optional>) {
    return read_result<bool>(bytes) ? T(read_result<typename T::value_type>(bytes)) : T();
  } else if constexpr (kIs<T, std::variant>) {
    T choice;
    for_indices<std::variant_size_v<T>>([&, index = read_result<std::size_t>(bytes)](auto i) {
      if (index == i) {
        choice.template emplace<i>(read_result<std::variant_alternative_t<i, T>>(bytes));
      }
    });
    return choice;
  } else {
    return
        [&]<class... Part>(Types<Part...>) { return T{read_result<Part>(bytes)...}; }(Parts<T>{});
  }
}

}  // namespace millrace::detail
