// Walks the frame pointers from inside oneDNN back to main, as a profiler does, each time the library allocates.
// The unwind tables say what each walk should have found.
#include <algorithm>
#include <cstdio>
#include <dlfcn.h>
#include <dnnl.hpp>
#include <execinfo.h>
#include <malloc.h>

struct Frame {
    const Frame *caller;
    void *return_address;
};

static const Frame *frame_of_main;
static int walks, whole_walks, frames, frames_found, deepest;

static bool in_onednn(void *address) {
    Dl_info code, library;
    return dladdr(address, &code) && dladdr(dlsym(RTLD_NEXT, "dnnl_version"), &library) &&
           code.dli_fbase == library.dli_fbase;
}

static void walk(const Frame *frame) {
    void *found[256], *unwound[256];
    void **end = found;
    // Without frame pointers the register holds anything, so follow it only up this stack.
    while (frame < frame_of_main && end < std::end(found)) {
        *end++ = frame->return_address;
        if (frame->caller <= frame || uintptr_t(frame->caller) % sizeof(void *)) break;
        frame = frame->caller;
    }
    int expected = 0, seen = 0;
    std::for_each(unwound, unwound + backtrace(unwound, 256), [&](void *address) {
        if (in_onednn(address)) expected++, seen += std::find(found, end, address) != end;
    });
    walks++, frames += expected, frames_found += seen, deepest = std::max(deepest, expected);
    whole_walks += frame == frame_of_main && seen == expected;
}

static void allocating(const Frame *frame) {
    static bool walking;  // The unwinder allocates too.
    if (!frame_of_main || walking) return;
    walking = true;
    // Not by way of libstdc++, whose frames are not oneDNN's doing.
    if (in_onednn(frame->return_address)) walk(frame);
    walking = false;
}

extern "C" int posix_memalign(void **result, size_t alignment, size_t size) noexcept {
    allocating((const Frame *)__builtin_frame_address(0));
    return (*result = memalign(alignment, size)) ? 0 : ENOMEM;
}

// With DNNL_ENABLE_MEM_DEBUG, oneDNN's objects come from here.
extern "C" void *__libc_malloc(size_t);
extern "C" void *malloc(size_t size) noexcept {
    allocating((const Frame *)__builtin_frame_address(0));
    return __libc_malloc(size);
}

int main() {
    using namespace dnnl;
    frame_of_main = (const Frame *)__builtin_frame_address(0);
    engine cpu(engine::kind::cpu, 0);
    stream queue(cpu);
    memory::desc shape({8, 1024}, memory::data_type::f32, memory::format_tag::ab);
    memory values(shape, cpu);
    std::fill_n((float *)values.get_data_handle(), 8 * 1024, 1.0f);
    eltwise_forward({cpu, prop_kind::forward_inference, algorithm::eltwise_tanh, shape, shape})
        .execute(queue, {{DNNL_ARG_SRC, values}, {DNNL_ARG_DST, values}});
    queue.wait();
    frame_of_main = nullptr;

    const bool ok = walks && whole_walks == walks;
    std::printf("%s%d of %d walks reached main through every oneDNN frame; they found %d of %d frames, up to %d deep\n",
                ok ? "" : "error: ", whole_walks, walks, frames_found, frames, deepest);
    return !ok;
}
