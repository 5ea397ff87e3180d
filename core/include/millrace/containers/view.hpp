// Working with views: reading a field, and making a copy that outlives the batch.
#pragma once

#include <millrace/containers/codec.hpp>

namespace millrace {
namespace detail {

template <class V>
struct OwnedOf {
  using type = V;
};
template <class V>
  requires std::same_as<V, std::string_view> || std::same_as<V, const char*>
struct OwnedOf<V> {
  using type = std::string;
};
template <class Item>
struct OwnedOf<std::span<Item>> {
  using type = std::vector<std::remove_const_t<Item>>;
};
template <class Item>
struct OwnedOf<ListView<Item>> {
  using type = std::vector<Item>;
};
template <class Item>
struct OwnedOf<Listed<Item>> {
  using type = std::vector<
      typename OwnedOf<std::decay_t<std::invoke_result_t<const Item&, std::size_t>>>::type>;
};
template <class T>
struct OwnedOf<StructView<T>> {
  using type = T;
};
template <template <class...> class Outer, class... Part>
  requires StdTuple<Outer<Part...>> || kIs<Outer<Part...>, std::optional> ||
           kIs<Outer<Part...>, std::variant>
struct OwnedOf<Outer<Part...>> {
  using type = Outer<typename OwnedOf<std::decay_t<Part>>::type...>;
};

template <class T>
union Unborn {
  constexpr Unborn() : nothing() {}
  constexpr ~Unborn() {}
  char nothing;
  T object;
};

template <class T, auto Member>
constexpr std::size_t field_index() {
  const Unborn<T> storage;
  const auto fields = fields_of(storage.object);
  const void* wanted = &(storage.object.*Member);
  std::size_t found = 0;
  for_indices<kFieldCount<T>>([&](auto i) {
    if (static_cast<const void*>(&std::get<i>(fields)) == wanted) {
      found = i;
    }
  });
  return found;
}

}  // namespace detail

/// The type that owns what `V` shows: `std::string` for `std::string_view`, and so on.
template <class V>
using Owned = typename detail::OwnedOf<std::decay_t<V>>::type;

/// A field of a struct or of its view: `get<&Word::text>(word)`.
template <auto Member, class V>
  requires std::is_member_object_pointer_v<decltype(Member)>
decltype(auto) get(const V& record) {
  if constexpr (detail::ViewOfStruct<V>) {
    constexpr std::size_t kIndex = detail::field_index<typename V::record_type, Member>();
    return record.template get<kIndex>();
  } else {
    return (record.*Member);
  }
}

namespace detail {

template <auto... Members>
struct FieldsOf {
  auto operator()(const auto& record) const {
    return std::tuple<decltype(millrace::get<Members>(record))...>(
        millrace::get<Members>(record)...);
  }
};
template <auto Member>
struct FieldsOf<Member> {
  decltype(auto) operator()(const auto& record) const { return millrace::get<Member>(record); }
};

template <auto... Members>
concept FieldList =
    sizeof...(Members) != 0 && (std::is_member_object_pointer_v<decltype(Members)> && ...);

}  // namespace detail

/// The function that reads a field of a record or of its view, for any operator that takes one:
/// `reduce(get<&Sale::cents>(), std::plus{})`. Of several fields it makes a tuple.
template <auto... Members>
  requires detail::FieldList<Members...>
constexpr detail::FieldsOf<Members...> get() {
  return {};
}

/// Copies what `view` shows into `target`, reusing the memory that `target` has.
template <Record T, class V>
void assign(T& target, const V& view) {
  if constexpr (std::same_as<T, V> || std::same_as<T, std::string> || detail::Flat<T>) {
    target = view;
  } else if constexpr (detail::kIs<T, std::vector>) {
    if constexpr (detail::Flat<typename T::value_type>) {
      target.assign(view.begin(), view.end());
    } else {
      target.resize(view.size());
      for (std::size_t i = 0; i < view.size(); ++i) {
        millrace::assign(target[i], view[i]);
      }
    }
  } else if constexpr (detail::kIs<T, std::optional>) {
    if (view) {
      millrace::assign(target ? *target : target.emplace(), *view);
    } else {
      target.reset();
    }
  } else if constexpr (detail::kIs<T, std::variant>) {
    detail::for_indices<std::variant_size_v<T>>([&](auto i) {
      if (view.index() == i) {
        millrace::assign(target.index() == i ? std::get<i>(target) : target.template emplace<i>(),
                         std::get<i>(view));
      }
    });
  } else {
    detail::for_indices<detail::kFieldCount<T>>([&](auto i) {
      millrace::assign(std::get<i>(detail::fields_of(target)),
                       std::get<i>(detail::fields_of(view)));
    });
  }
}

/// A copy of what `view` shows that outlives the batch.
template <class V>
  requires Record<Owned<V>>
Owned<V> own(const V& view) {
  if constexpr (std::same_as<Owned<V>, V>) {
    return view;
  } else {
    Owned<V> copy{};
    millrace::assign(copy, view);
    return copy;
  }
}

}  // namespace millrace
