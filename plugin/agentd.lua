-- Defines :Agentd. The rest of the plugin loads on first use.
if vim.fn.has('nvim-0.11.2') == 0 then
  return
end

vim.api.nvim_create_user_command('Agentd', function(call)
  require('agentd.command').run(call)
end, {
  desc = 'Review, fix and edit with agentd',
  nargs = '*',
  bang = true,
  range = true,
  complete = function(...)
    return require('agentd.command').complete(...)
  end,
})

-- Neovim starts a server when a buffer gets its file type, which some files never do.
vim.api.nvim_create_autocmd({ 'BufReadPost', 'BufNewFile' }, {
  group = vim.api.nvim_create_augroup('agentd', {}),
  callback = vim.schedule_wrap(function(event)
    if vim.api.nvim_buf_is_loaded(event.buf) and vim.bo[event.buf].filetype == '' then
      require('agentd.server').attach(event.buf)
    end
  end),
})
