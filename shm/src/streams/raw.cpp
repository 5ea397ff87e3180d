#include "streams/lane_writer.hpp"
#include "streams/stream_reader.hpp"

namespace millrace::detail {

RawWriter::RawWriter(std::string_view name, const Schema& schema, const PublishOptions& options)
    : lane_(new LaneWriter(streams::Membership(name, schema, options, 1), 0, options)) {}

RawWriter::~RawWriter() {
  if (!lane_->file().opened_here()) {
    [[maybe_unused]] const LaneWriter* inherited = lane_.release();  // Its thread was not forked.
  }
}

std::byte* RawWriter::loan(std::size_t bytes, Timeout timeout) {
  return lane_->loan(bytes, false, timeout).data();
}
BufferSource& RawWriter::buffers() { return *lane_; }
bool RawWriter::prepare(std::size_t bytes, Timeout timeout) {
  return lane_->prepare(bytes, timeout);
}
void RawWriter::send(Epoch time, std::size_t count, std::size_t bytes) {
  lane_->send(time, count, bytes);
}
void RawWriter::mark_unterminated() { lane_->mark_unterminated(); }
void RawWriter::advance_to(Epoch time) { lane_->advance_to(time); }
Epoch RawWriter::frontier() const { return lane_->frontier(); }
void RawWriter::close() { lane_->close(); }
void RawWriter::close_or_warn() noexcept {
  try {
    close();
  } catch (const Error& error) {
    warn(error.what());
  }
}
bool RawWriter::should_close() const {
  return !lane_->closed() && std::uncaught_exceptions() <= exceptions_ &&
         lane_->file().opened_here();
}
std::size_t RawWriter::subscribers() const { return lane_->subscribers(); }
Schema RawWriter::schema() const { return lane_->file().schema(); }
int RawWriter::descriptor() { return lane_->descriptor(); }

void release(const RawDelivery& delivery) noexcept {
  StreamReader::release(*delivery.lane, delivery.position);
}

bool is_unterminated(const RawDelivery& delivery) {
  return streams::relaxed(delivery.lane->memory.control().unterminated) == delivery.position + 1;
}

void ReaderDisposer::operator()(StreamReader* reader) const noexcept { reader->dispose(); }

RawReader::RawReader(std::string_view name, std::optional<RecordType> type,
                     const SubscribeOptions& options) {
  streams::Membership membership(name, type ? &type->schema : nullptr, options);
  reader_.reset(new StreamReader(std::move(membership), std::move(type), options, 0, 1));
}

RawDelivery RawReader::receive(Timeout timeout) { return reader_->receive(timeout); }
bool RawReader::wait(Timeout timeout) { return reader_->wait(timeout); }
Epoch RawReader::frontier() const { return reader_->frontier(); }
bool RawReader::ended() const { return reader_->ended(); }
StreamStart RawReader::start() const { return reader_->start(); }
void RawReader::acknowledge(Epoch time) { reader_->acknowledge(time); }

const Schema* RawReader::schema() const { return reader_->schema(); }
int RawReader::descriptor() { return reader_->descriptor(); }

}  // namespace millrace::detail
