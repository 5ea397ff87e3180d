#include <millrace/dataflow/receiver.hpp>

namespace millrace::detail {
namespace {

std::shared_ptr<Receiver> unowned(Receiver* reader) { return {std::shared_ptr<void>(), reader}; }

}  // namespace

Tee::~Tee() = default;

void Tee::add(std::shared_ptr<Receiver> reader) {
  if (!all_) {
    all_ = std::make_unique<Readers>();
    if (only_ != nullptr) {
      all_->push_back(unowned(only_));
    }
  }
  only_ = all_->empty() ? reader.get() : nullptr;
  all_->push_back(std::move(reader));
}

void Tee::add(Receiver& reader) {
  if (!all_ && only_ == nullptr) {
    only_ = &reader;
  } else {
    add(unowned(&reader));
  }
}

void Tee::remove(const Receiver* reader) {
  std::erase_if(*all_, [reader](const auto& own) { return own.get() == reader; });
  only_ = all_->size() == 1 ? all_->front().get() : nullptr;
}

void Tee::push_to_all(const Word* time, const RawBatch& batch) const {
  // With one more reference, no reader takes the batch for its own and moves records out of it.
  const Buffer shared = batch.share();
  for (const auto& reader : *all_) {
    reader->push(time, batch);
  }
}

}  // namespace millrace::detail
