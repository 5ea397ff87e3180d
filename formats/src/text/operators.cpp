#include <millrace/formats/read.hpp>

namespace millrace::detail {

template Stream<PartSummary, Epoch> add_part_loader(const Scope<Epoch>&,
                                                    std::shared_ptr<TableReader>, Where);

}  // namespace millrace::detail
